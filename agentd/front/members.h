/* The front door's calls to the other agents. */
#pragma once

#include "lib/net/http_client.h"

/* name to {url, token}. Borrowed until the loop's next turn. */
const json_t *members(void);
/* Fills in the address and token of `request`, whose `url` is a path. The caller frees the URL that it
 * returns. */
MUST_USE char *member_address(const json_t *member, HttpRequest *request);
/* Sends the request to every other agent. Gives name to {result} or {error}, in their order. */
Op *members_ask_start(const HttpRequest *request, Then then);
