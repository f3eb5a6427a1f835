/* From a request to its route: who is calling, and whether they may. */
#pragma once

#include "agentd/api/route.h"

/* Takes the listening socket. */
MUST_USE Error *router_serve(int fd);

/* Breaks off the open requests and streams under the account's or session's token with this hash, but for
 * `spared`. */
void router_drop_requests(const char *token_hash, const Request *spared);

/* Whether this agent is the front door. */
bool router_is_front(void);
