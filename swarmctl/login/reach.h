/* Which of the URLs that servers name may be used. These calls look names up, and run the loop. */
#pragma once

#include "lib/net/http_client.h"
#include "swarmctl/login/target.h"

/* A route that leads only to addresses which an agent's network policy admits for `url`. Where the policy
 * would ask, the user's command is the answer. */
MUST_USE Error *reach_route(const LoginTarget *target, const char *url, HttpRoute *route);
/* For a page that only the user's browser opens, which needs no listing but may not be at a private address
 * that the file was not trusted with. */
MUST_USE Error *reach_check_page(const LoginTarget *target, const char *url);
/* Makes the request over such a route, within the limits of token.h, and gives what http_start() does. */
MUST_USE Error *reach_request(const LoginTarget *target, HttpRequest request, json_t **response);
