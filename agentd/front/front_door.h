/* The front door: the swarm's one published address. It keeps what belongs to the whole swarm, and forwards
 * the rest to the agents. It runs in the first agent's process, or alone. */
#pragma once

#include "agentd/api/router.h"

struct FrontDoor {
    Agent *agent; /* the first agent, if it is in this process; else NULL, and it is reached like the rest */
    const Spec *spec; /* the first agent's, or its own. Borrow from it only until the loop's next turn */
    Router *router;
    Store *store;
    AuditTrail *audit;
    struct Accounts *accounts;
    struct Sessions *sessions;
    struct Retention *retention;
    struct Dispatcher *tasks;
    struct Refresher *refresher;
};

extern const FrontHooks front_door_hooks;

/* For server.c. It borrows the router's agent, store and audit trail, and has no spec until its hook
 * `configure` is called. */
FrontDoor *front_door_new(Router *router);
/* Reads the accounts, and the sessions that were opened on this listening socket. */
Op *front_door_load_start(FrontDoor *front, int listener_fd, Then then);
/* Stops its work without recording anything. */
void front_door_halt(FrontDoor *front);
/* Accepts NULL. */
void front_door_free(FrontDoor *front);

const char *front_door_first_agent(const FrontDoor *front);
/* Whether the agent is the one in this process. */
bool front_door_hosts(const FrontDoor *front, const char *agent);
/* Whether the agent is in the swarm, and in another process. */
bool front_door_forwards_to(const FrontDoor *front, const char *agent);
/* The names of the agents that the caller may use, in the file's order. The caller owns the array. */
json_t *front_door_usable_agents(const FrontDoor *front, const Caller *caller);
/* The error for a name that is none of them. */
MAKES_ERROR Error *front_door_unknown_agent(const FrontDoor *front, const Caller *caller, const char *name);

/* Whether the request is from an agent that shares the store with this name. */
bool front_door_shares_store(const Request *request, const char *name);

/* Fills in the address and token of `request`, whose `url` is a path, and returns the URL, which the caller
 * frees. NULL unless front_door_forwards_to() the agent. */
MUST_USE char *front_door_address(const FrontDoor *front, const char *agent, HttpRequest *request);
/* Sends the request to each agent in another process: for a person, with their rights and only to those that
 * they may use; with `caller` NULL, to all. Gives name to {result} or {error}, in the agents' order. */
Op *front_door_ask_start(const FrontDoor *front, const Caller *caller, const HttpRequest *request, Then then);
