/* What an agent's runs and users see of its tools' connections: whose each attempt is, refusals, questions
 * and counts. An agent has none of this until a tool may connect. docs/network.md describes it. */
#pragma once

#include "agentd/egress/egress.h"
#include "agentd/run/run.h"

/* It is made on first use, and lasts until network_close_start(). */
Egress *agent_egress(Agent *agent);
/* Puts `agent->spec` in force. */
void network_apply(Agent *agent);
/* Closes every connection, once the tools are closed. The store must still be open. */
Op *network_close_start(Agent *agent, Then then);
void network_free(Agent *agent);
/* Queues the counts of attempts that are only in memory. */
void network_save_counts(Agent *agent);

/* Whoever connects: a tool call, a hook, a server or a Task's command. Its programs and requests carry its
 * token. It is counted by reference, and its maker gives up the first with network_owner_end(). */
typedef struct NetworkOwner NetworkOwner;

/* Works for a run. `name` says what it is, as in "shell". Only if it has a `call_id` is the model told of
 * refusals. */
NetworkOwner *network_owner_of_run(const Run *run, const char *name, const char *call_id);
/* Works for no run, so it can ask nobody, unless it serves a call. */
NetworkOwner *network_owner_new(Agent *agent, const char *name);
/* Borrowed, for a Program or a NetworkAccess. */
const char *network_owner_token(const NetworkOwner *owner);
/* The time limits below `work` stand still while one of its connections waits for a person. `work` must last
 * until network_owner_end(). */
void network_owner_set_work(NetworkOwner *owner, Op *work);
/* Until `call` ends, the attempts of the long-lived `server` may be taken for that call's. */
void network_owner_serve(NetworkOwner *server, NetworkOwner *call);
/* The refusals that it has met outside any run since the last time, a line for each; or NULL. The caller
 * frees the text. */
MUST_USE char *network_owner_take_refusals(NetworkOwner *owner);
/* Accepts NULL. Its token stays known for a while, for the programs that it leaves running. */
void network_owner_end(NetworkOwner *owner);
/* A reference keeps the token known. */
NetworkOwner *network_owner_keep(NetworkOwner *owner);
void network_owner_release(NetworkOwner *owner);

/* For the run's own steps. */

/* Acts on the answers to its questions about hosts, and withdraws those that have lost their point. */
void network_advance(Run *run);
/* Adds to the result of a call that is about to end what the model must know of its attempts. */
void network_add_notes(Run *run, const CallState *call, json_t **text);
