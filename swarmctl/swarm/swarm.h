/* A swarm as the verbs see it. `args` is a verb's: see verb.h. */
#pragma once

#include "lib/net/http_client.h"
#include "swarmctl/verbs/verb.h"

/* Finds the running swarm that --file, --name or this folder means. Gives its pool, which has at least
 * {swarm, runtime, url, token, entry, file, agents: {name: {…}}}. The caller owns it. */
MUST_USE Error *swarm_find(const json_t *args, json_t **pool);
/* ERR_INVALID, with the names there are, unless the swarm has this agent. */
MUST_USE Error *swarm_check_agent(const json_t *pool, const char *agent);

/* The flags of `up`, which `run` shares. */
extern const Flag swarm_up_flags[];
/* Starts the swarm or brings it in line with its file. `*was_running` says which. */
MUST_USE Error *swarm_up(const json_t *args, json_t **pool, bool *was_running);
MUST_USE Error *swarm_down(const json_t *pool, bool volumes);

/* http_json_start() through the front door, to `agent` (NULL: the front door itself). `request->url` is a
 * path. If the front door cannot be reached, the error says what to do. */
Op *swarm_request_start(const json_t *pool, const char *agent, const HttpRequest *request, Then then);
