/* The front door's calls to the other agents. */
#pragma once

#include "agentd/api/caller.h"
#include "lib/net/http_client.h"

/* name to {url, token}. Borrowed until the loop's next turn. */
const json_t *members(void);
/* The names of the agents that the caller may use, this one first. The caller owns the array. */
json_t *members_usable_by(const Caller *caller);
/* The error for a name that is none of them. */
MAKES_ERROR Error *members_unknown(const Caller *caller, const char *name);
/* Fills in the address and token of `request`, whose `url` is a path. The caller frees the URL that it
 * returns. */
MUST_USE char *member_address(const json_t *member, HttpRequest *request);
/* Sends the request to every other agent. Gives name to {result} or {error}, in their order. */
Op *members_ask_start(const HttpRequest *request, Then then);
/* Likewise for a person: with their rights, and to the agents that they may use. */
Op *members_ask_for_start(const Caller *caller, const HttpRequest *request, Then then);
