/* Where a request connects: straight to its host, to the host's loopback through the relay, or to a company's
 * proxy. */
#pragma once

#include "lib/net/destination.h"

/* Where a request may connect, once its destination has been judged. A zeroed one leads nowhere. */
typedef struct {
    enum {
        ROUTE_NOWHERE,
        ROUTE_ADDRESSES, /* one of `addresses`, and no other */
        ROUTE_RELAY,     /* the host's loopback */
        ROUTE_PROXY,     /* the company's proxy, which looks the URL's host up itself */
    } kind;
    int port;
    bool is_mirror;      /* its certificate may also come from http_set_mirror_authorities() */
    char addresses[256]; /* those that were judged, with commas between them; IPv6 has no brackets */
} HttpRoute;

/* An address that does not fit is left out: the first few are enough to try. */
void http_route_add(HttpRoute *route, const char *address);

/* {proxy?, https_proxy?, no_proxy?, ca_pem?, authority?, loopback?: {"PORT": "/socket" or "host"}}: see
 * lib/spec/spec.h. */
void http_set_network(const json_t *network);

/* The private CAs of the user's package mirrors, in PEM; or NULL. */
void http_set_mirror_authorities(const char *pem);

/* Whether a company's proxy is set for this destination. Loopback never has one. */
bool http_uses_proxy(const Destination *destination, bool is_plain_http);
/* Whether a `no_proxy` list covers it. An entry is `*`, a name with all that are below it, an address or a
 * range; a name or an address may have a port. */
bool no_proxy_covers(const char *list, const Destination *destination);
/* The proxies' passwords, as text and as they are sent: a proxy's error page may quote the request. The
 * caller owns the array. */
json_t *http_proxy_secrets(void);
/* Only as they are sent, which no other text holds by chance. */
json_t *http_proxy_logins(void);

/* Whether this process has a loopback of its own, as in a container. */
bool http_loopback_is_private(void);
/* Whether a relay leads to this port of the host's loopback. */
bool http_has_relay(int port);
