/* Replying to a request about one run. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/run.h"

typedef Op *RunAction(Request *request, Run *run, Then then);
/* Finds the run whose id `params[0]` starts with, if the caller may see it, and acts on it. */
Op *request_with_run_start(Request *request, RunAction *action, Then then);

MAKES_ERROR Error *request_run_not_found(const Request *request);

/* Gives the run object once `ready` holds and all that it says is on disk. Fails if the journal does. */
Op *run_reply_object_start(Run *run, RunCondition *ready, Then then);
/* Streams its events, from Last-Event-ID: to its own end, or with `whole_tree` until its background agents'
 * too. */
Op *run_reply_events_start(Request *request, Run *run, bool whole_tree, Then then);

/* run_stop() and question_settle() for the request's caller, with their entries in the audit trail. */
void request_cancel_run(const Request *request, Run *run);
/* The question is `params[0]`. Gives the run object. */
Op *request_settle_question_start(const Request *request, Run *run, const json_t *reply, Then then);

bool run_exists(const Run *run, const void *unused);
bool run_has_ended_or_waits(const Run *run, const void *unused);
