/* Sets a libcurl handle's way to its server. Private to lib/net. */
#pragma once

#include "lib/net/http_client.h"

/* What the handle borrows. It starts zeroed. */
typedef struct {
    struct curl_slist *connect_to, *resolve;
    CURLSH *names; /* a cache of names for this transfer alone */
    char *proxy;   /* its URL, password included, if one is used */
} CurlRoute;

/* `is_tunnel`: the connection carries bytes of the caller's own, whatever the URL's scheme. */
MUST_USE Error *curl_route_set(CurlRoute *route, CURL *curl, const HttpRequest *request, bool is_tunnel);
/* Why the transfer failed, if that lies with the proxy; else NULL. `fault` is libcurl's text. */
MUST_USE Error *curl_route_blame_proxy(const CurlRoute *route, CURL *curl, CURLcode code, const char *fault);
/* After the handle has gone back to the pool. */
void curl_route_clear(CurlRoute *route);
