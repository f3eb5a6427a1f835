/* The A2A door. A task is a run, with its trace id; a context is a thread. */
#pragma once

#include "agentd/adapters/adapter.h"
#include "lib/net/a2a.h"

/* One JSON-RPC request. Finishing its Op gives the response. */
typedef struct {
    Op op;
    Request *request;
    json_t *rpc, *params;
    A2aMethod method;
    bool legacy;
    int64_t history_length; /* -1 for all */
    Run *run;
    /* Of a stream. */
    json_t *opening;
    char *message_id; /* whose text the answer's artifact holds */
    Buf sent;         /* that text */
} Call;

/* An error that the client gets under this JSON-RPC number. Takes `err`. */
MUST_USE Error *call_error(int number, Error *err);
/* Takes `result`. The caller owns the response. */
json_t *call_response(const Call *call, json_t *result);
/* Takes both. */
void call_finish(Call *call, Error *err, json_t *result);
/* Takes `err`. False if the call has failed or stopped, or was relayed and so has no run. */
bool call_has_run(Call *call, Error *err);
/* For an error if the task has ended. */
MUST_USE Error *call_task_ended(int number);

/* The methods. Each finishes the call, or replies through the exchange. */
void send_serve(Call *call);
void list_serve(Call *call);
/* Streams the task as it stands, then its updates. */
void stream_serve(Call *call);

/* task.c. `object` is a run object, and `records` are the run's, or, once it has ended, only its first. The
 * caller owns these. */
#define ANSWER_ARTIFACT "answer"
#define MESSAGE_RECORD "a2a_message"
json_t *task_of(const Call *call, const json_t *object, const json_t *records);
json_t *task_status(const json_t *object, const json_t *records, bool legacy);
/* When an unfinished run last began or ceased to wait, or else started; in Unix milliseconds. */
int64_t task_changed_at(const json_t *records);
/* Takes `text`. */
json_t *task_artifact(json_t *text, bool legacy);
A2aState task_state(const char *run_status);
