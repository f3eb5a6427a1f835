/* All that a process serves over HTTP: its agent's API, the front door, or both. */
#pragma once

#include "agentd/api/router.h"

typedef struct Server Server;

typedef struct {
    Agent *agent; /* NULL for a front door that runs alone */
    Store *store;
    const Spec *spec;    /* with `agents`, the server has a front door */
    SpecFile *spec_file; /* with `agent` */
    int listener;        /* taken by server_listen() */
} ServerOptions;

/* Puts the spec in force, sets the agent's `audit`, `front` and `may_use`, and reads what was stored of the
 * chosen model, accounts and sessions. It runs the loop until then. What `options` points to must outlive
 * `*out`, which the caller frees even on failure. */
MUST_USE Error *server_open(const ServerOptions *options, Server **out);
/* Resumes the Task runs that were left unfinished, and begins to take requests. */
MUST_USE Error *server_listen(Server *server);
/* Drops every connection and stops the front door's work; their Ops end on the next turns of the loop.
 * Accepts NULL. */
void server_halt(Server *server);
/* After those turns, and before the store is closed. Accepts NULL. */
void server_free(Server *server);
