/* One gate for each model, which every request of an agent passes. While the provider throttles or fails,
 * or the agent's own `rate_limit` is reached, requests queue here. flow.h decides when the next may go. */
#pragma once

#include "agentd/model/flow.h"
#include "lib/base/base.h"
#include "lib/spec/settings.h"

typedef struct Gates Gates;
typedef struct GatePass GatePass;

typedef struct {
    Gates *gates;
    char *base_url, *model, *key_name; /* what a provider's limits go by */
    bool is_counted;                   /* against `rate_limit` */
    Flow flow;
    TAILQ_HEAD(, GatePass) queue;
    unsigned calls, failing_calls;
    unsigned with_alternative; /* of those in the queue */
    Error *fault;              /* the latest, in words that any call may be told; or NULL */
    uint64_t last_answered;    /* the highest number of a request that was answered */
    uint64_t failing_since_ms; /* 0 if there has been an answer since that fault */
    bool was_reached;
} Gate;

/* An agent's gates. Starts zeroed, and holds no timer while no request waits. */
struct Gates {
    LIST_OF(Gate *) list;
    size_t queued;
    uint64_t passes_made;
    Soon admit_soon;
    Timer admit_timer;
    double interval_ms, sent_ms; /* of `rate_limit`; 0 for no limit, and before the first request */
    /* Optional: told of each request under a limit that is slow enough for a restart to matter. */
    Callback *on_counted;
    void *user;
};

/* One call's place at one gate, through all of its attempts. */
struct GatePass {
    Gate *gate;
    /* Called from the loop when it leaves the queue: to send its request or, only if `has_alternative`,
     * because the provider holds requests back. */
    void (*on_leave)(GatePass *pass, bool may_send);
    bool has_alternative;

    TAILQ_ENTRY(GatePass) link;
    uint64_t order;
    uint64_t request;      /* its number in the flow, while one is unanswered */
    uint64_t first_failed; /* the number of its first request to fail, or 0 */
    unsigned failures;
    bool is_queued, is_failing;
};

void gates_clear(Gates *gates);
/* It holds at once, also for requests that wait. */
void gates_set_rate_limit(Gates *gates, RateLimit limit);
/* Counts a request from before this process against the limit. */
void gates_count_earlier(Gates *gates, uint64_t ago_ms);

/* Fills the zeroed `*pass`, which must not move until gate_pass_close(). */
void gate_pass_open(GatePass *pass, Gates *gates, const Model *model, bool is_counted);
void gate_pass_close(GatePass *pass);

/* Whether its request may be sent now, in which case it counts as sent. */
bool gate_try_send(GatePass *pass);
void gate_enqueue(GatePass *pass);
/* Does nothing unless it is queued. */
void gate_dequeue(GatePass *pass);
/* The provider has begun a reply, or has refused the request for good. A second call does nothing. */
void gate_note_answer(GatePass *pass);
/* Its request came to nothing, in a way that says nothing about the provider. */
void gate_note_unsent(GatePass *pass);
/* For a fault that may pass. `asked_ms` is the wait that the provider asks for, or -1. */
void gate_note_fault(GatePass *pass, const Error *err, int64_t asked_ms);

/* Whether the gate is closed or has a pace, because of its `fault`. */
bool gate_is_restricted(const Gate *gate);
/* Whether the next request has to wait longer for `rate_limit` than for the provider. */
bool gate_is_at_rate_limit(const Gate *gate);
/* Whether its server has ever responded, for any model. */
bool gate_server_was_reached(const Gate *gate);
