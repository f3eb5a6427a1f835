/* From a request to its route: who is calling, and whether they may. */
#pragma once

#include "agentd/api/front_hooks.h"

/* It has an agent, a front door or both. The daemon fills in all but the last field. */
struct Router {
    Agent *agent;
    FrontDoor *front;
    const FrontHooks *hooks; /* with `front` */
    Callback *on_new_spec;   /* called with the router, after a request has put another spec in force */
    LIST_HEAD(, Request) revocable;
};

/* Takes the listening socket. There is one router to a process, and it must last. */
MUST_USE Error *router_listen(Router *router, int fd);

/* Breaks off the open requests and streams under the account's or session's token with this hash, but for
 * `spared`, which may be NULL. */
void router_drop_requests(Router *router, const char *token_hash, const Request *spared);

/* Old: use Request.front. */
bool router_is_front(void);
/* Old: use server.h. */
MUST_USE Error *router_serve(int fd);
