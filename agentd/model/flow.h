/* Decides when the next request may go to one model, from what became of the earlier ones. It is arithmetic
 * alone: the time is an argument, and gate.c has the queue. A zeroed Flow knows nothing yet. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t sent, sent_ms; /* the number of requests so far, and the time of the latest */
    double next_ms;         /* set by the pace, or by the pause before a probe */

    bool is_near; /* set by its owner: the server is on this machine, so a refusal comes sooner */
    uint64_t unanswered, window;
    uint64_t filled_ms;    /* when this window first filled, if nothing has failed since; or 0 */
    unsigned quiet_rounds; /* in which a full window met no refusal */

    double rate;       /* requests a second; 0 while there is no pace */
    bool is_searching; /* no request has been throttled at this pace yet */
    double recent;     /* about how many were sent and not throttled in the second before `sent_ms` */
    uint64_t throttled_ms;

    unsigned failures;                  /* since the latest answer */
    uint64_t first_failed, last_failed; /* the lowest and highest of their numbers */
    bool is_closed;
    unsigned probes;    /* since it closed */
    double newcomer_ms; /* the earliest time for a new call's probe */
    bool has_newcomer;  /* the next probe is one */

    /* The value of `sent` at each of these. A request from before one says nothing about its effect. */
    uint64_t paced_at, slowed_at, closed_at;
} Flow;

typedef struct {
    bool is_throttle;
    int64_t asked_ms;       /* the wait that the provider asks for, or -1 */
    unsigned failing_calls; /* whose latest request to this model failed, this one included */
    bool is_repeat;         /* its previous request failed too */
} FlowFault;

/* The earliest time for the next request, unless an answer comes first. */
uint64_t flow_ready_ms(const Flow *flow);
/* A call has come that has not failed. If the flow is closed, its probe may go sooner. */
void flow_note_newcomer(Flow *flow);
/* Returns the request's number. Exactly one of the next three follows for it. */
uint64_t flow_send(Flow *flow, uint64_t now_ms);
/* The provider has begun a reply, or has refused the request for good. */
void flow_answered(Flow *flow, uint64_t request);
void flow_failed(Flow *flow, uint64_t request, const FlowFault *fault, uint64_t now_ms);
void flow_abandoned(Flow *flow);
/* Forgets the failures, but not the pace. For when no call is left to probe with. */
void flow_reopen(Flow *flow);
