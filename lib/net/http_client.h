/* HTTP requests on the loop, over one pool of connections. Redirects are never followed. */
#pragma once

#include <curl/curl.h>

#include "lib/base/base.h"
#include "lib/net/http_route.h"
#include "lib/net/http_socket.h"
#include "lib/net/sse.h"

/* In the entry agent's certificate, for those in the swarm that know it only by its address. */
#define FRONT_DOOR_NAME "front-door.invalid"

typedef enum {
    REACH_CONFIGURED, /* a URL that the user wrote: proxies, private CAs and the host's loopback apply */
    REACH_SWARM,      /* an agent or the engine: no proxy, and no cached address */
    REACH_PUBLIC,     /* a URL that a model chose: never mapped to the host's loopback */
} HttpReach;

/* Everything is copied by the start call, except as marked. Callbacks get the Then's `user`. They run inside
 * libcurl, never once the Op has stopped, and an error from one fails the request with that error. */
typedef struct {
    const char *method; /* default: POST with a body, else GET */
    const char *url, *unix_socket, *bearer;
    const json_t *headers; /* name to text; a line break in either is refused */
    HttpReach reach;
    const HttpRoute *route; /* in place of `reach` */
    const char *authority;  /* for REACH_SWARM over TLS: the swarm's CA in PEM; default: the network's */

    const json_t *json;       /* the body, as one of these three */
    Buf *body;                /* taken: left empty */
    int body_fd;              /* a regular file, read from its start; borrowed until done; 0 is none */
    const char *content_type; /* default: application/json */

    uint64_t timeout_ms; /* for the whole request; 0 is none */
    uint64_t idle_ms;    /* without a byte received; 0 is none */
    size_t max_bytes;    /* of a collected body; default 64 MiB */

    /* Sees {status, headers} before the body. */
    Error *(*on_head)(const json_t *response, void *user);
    /* Gets a 2xx body as it arrives, in place of collecting it. */
    Error *(*on_data)(const char *data, size_t length, void *user);
    /* Likewise, as events, unless the reply says that it is application/json. */
    SseHandler *on_event;
    /* Sets further options, such as request signing. */
    void (*configure)(CURL *curl, void *user);
} HttpRequest;

/* Gives {status, headers, body} for any status. Header names are in lower case; `body` holds raw bytes. Fails
 * with ERR_UNAVAILABLE (code "unreachable" if nothing was sent) or ERR_TIMEOUT (code "idle_timeout" for
 * `idle_ms`). */
Op *http_start(const HttpRequest *request, Then then);
/* Gives the parsed body of a 2xx reply (null if it has none, or it was streamed), else http_error(). */
Op *http_json_start(const HttpRequest *request, Then then);
/* NULL for 2xx; else the kind that fits the status, with the code, message and remedy in the body. */
MUST_USE Error *http_error(const json_t *response);

/* Holds back or releases the rest of a streamed body. */
void http_pause(Op *request, bool paused);

/* Opens a connection for bytes of the caller's own, and fails as http_start() does. The caller closes `*out`,
 * which must outlive the Op, even after a failure. */
Op *http_connect_start(const Destination *destination, const HttpRoute *route, HttpSocket *out, Then then);
