/* From a request to its route: who is calling, and whether they may. */
#pragma once

#include "agentd/api/front_hooks.h"
#include "agentd/api/routes/chosen_model.h"
#include "agentd/api/spec_file.h"
#include "agentd/audit/audit.h"

/* What the routes of one process share. It has an agent, a front door or both; front/server.c fills it in. */
struct Router {
    Agent *agent;
    FrontDoor *front;
    const FrontHooks *hooks; /* with `front` */
    const Spec *spec;        /* the agent's, or that of a front door that runs alone */
    SpecFile *spec_file;
    Store *store;
    AuditTrail *audit;

    ModelChoice model_choice;
    struct {
        Id id; /* empty if there is none */
        Timer expiry;
    } snapshot;
    LIST_HEAD(, Request) revocable; /* the open requests of accounts and sessions */
};

/* Takes the listening socket. The router must outlive every request. */
MUST_USE Error *router_listen(Router *router, int fd);

/* Breaks off the open requests and streams under the account's or session's token with this hash, but for
 * `spared`, which may be NULL. */
void router_drop_requests(Router *router, const char *token_hash, const Request *spared);
