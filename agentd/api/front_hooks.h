/* All that the API knows of the front door, which lies above it and fills this in. */
#pragma once

#include "agentd/api/route.h"
#include "lib/net/http_client.h"

typedef struct {
    /* Tells it of a spec that its agent has put in force. */
    void (*configure)(FrontDoor *front, const Spec *spec);
    /* Fills in the person whose account or session has the token with this hash; false if there is none. */
    bool (*identify)(const FrontDoor *front, Id token_hash, Caller *caller);
    /* The route for a POST to a path that the agentfile chose, such as a webhook's; else NULL. */
    const Route *(*custom_route)(const FrontDoor *front, const char *path);

    /* As front_door_ask_start(), which is how lists are joined. */
    Op *(*ask_start)(const FrontDoor *front, const Caller *caller, const HttpRequest *request, Then then);
    /* Passes the request on to the agent, and its reply back as it comes. */
    Op *(*forward_start)(Request *request, const char *agent, Then then);
    /* Forwards it to the agent that has its run; fails with `not_found`, which is taken, if none has. */
    Op *(*find_run_start)(Request *request, Error *not_found, Then then);
} FrontHooks;
