/* All that the API knows of the front door, which lies above it and fills this in. */
#pragma once

#include "agentd/api/route.h"
#include "lib/net/http_client.h"

typedef struct {
    /* Fills in the person whose account or session has the token with this hash; false if there is none. */
    bool (*identify)(const FrontDoor *front, Id token_hash, Caller *caller);
    /* Whether `caller`, a name such as "user:alice", may at present use the agent. */
    bool (*may_use)(const FrontDoor *front, const char *caller, const char *agent);
    /* The route for a POST to a path that the agentfile chose, such as a webhook's; else NULL. */
    const Route *(*custom_route)(const FrontDoor *front, const char *path);

    /* The names of the agents in other processes. The caller owns the array. */
    json_t *(*other_agents)(const FrontDoor *front);
    /* As front_door_address(). */
    char *(*address)(const FrontDoor *front, const char *agent, HttpRequest *request);
    /* As front_door_ask_start(), which is how lists are joined. */
    Op *(*ask_start)(const FrontDoor *front, const Caller *caller, const HttpRequest *request, Then then);

    /* Passes the request on to the agent, and its reply back as it comes. */
    Op *(*forward_start)(Request *request, const char *agent, Then then);
    /* Forwards it to the agent that has its run; fails with `not_found`, which is taken, if none has. */
    Op *(*find_run_start)(Request *request, Error *not_found, Then then);
} FrontHooks;
