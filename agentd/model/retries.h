/* Which model a call asks next, and when. Turns and embeddings both use it:
 *
 *     retries_open(), then retries_add() for each model
 *     retries_try_now() or else retries_wait_start(), and then a request to `current`
 *     retries_note_answer(), or retries_note_failure() and back to the line above */
#pragma once

#include "agentd/model/gate.h"
#include "agentd/model/patience.h"

typedef struct Retries Retries;

typedef struct {
    GatePass pass;
    Retries *retries;
    const Model *model;
    Error *fault; /* why it last gave no reply, or NULL */
    bool is_known, is_given_up;
    uint64_t failing_since_ms, due_ms;
    uint64_t loading_ms; /* how long its server may take to load it */
    int64_t repeats, broken_replies;
} Candidate;

struct Retries {
    Gates *gates;
    Patience patience;
    int64_t most_repeats; /* for each model, or -1 */
    LIST_OF(Candidate) candidates;
    size_t stage;       /* the one whose turn it is; their count once each has had its turn */
    Candidate *current; /* asked last */

    Op *waiter;
    Timer wake, announce;
    uint64_t waiting_since_ms;
    char *announced; /* the wait that `patience` was told of */
    unsigned announcements;
};

typedef struct {
    int64_t asked_ms; /* the wait that the provider asks for, or -1 */
    bool had_response, had_body;
    bool is_resent; /* the caller has a way around the failure, and tries that at once */
} FailedRequest;

/* Fills the zeroed `*retries`, with room for `capacity` models. It must not move until retries_close(). */
void retries_open(Retries *retries, Gates *gates, const Patience *patience, int64_t most_repeats,
                  size_t capacity);
/* `model` is borrowed. `is_counted` puts its requests under `rate_limit`. */
void retries_add(Retries *retries, const Model *model, bool is_counted, uint64_t loading_ms);
/* Accepts a zeroed one. */
void retries_close(Retries *retries);

/* Whether `current` may be asked without a wait. */
bool retries_try_now(Retries *retries);
/* Done when `current` may be asked. Fails, with retries_error(), if the time to retry runs out. */
Op *retries_wait_start(Retries *retries, Then then);
/* The model has begun its reply. A second call does nothing. */
void retries_note_answer(Retries *retries);
/* Returns the least time until the next request, or -1 if there will be none. */
int64_t retries_note_failure(Retries *retries, const Error *err, const FailedRequest *request);
/* Why no model answered. It has the code and the remedy of the last to fail. */
MAKES_ERROR Error *retries_error(const Retries *retries);
