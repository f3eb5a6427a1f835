/* Three mechanisms, each as TCP or a circuit breaker has it.
 *
 * - Slow start. Only a window of requests may be unanswered, so that a burst learns of a limit before all of
 *   it is sent. The window doubles with each round of answers, and grows faster each time that it stays full
 *   with no refusal, as a model may be silent for long before it answers.
 * - A pace, once several calls are throttled. It starts at the rate that passed, rises with each answer, and
 *   falls once for each round trip in which a request is throttled.
 * - Closing, after several failures in a row. Single probes then go out at growing intervals, and an answer
 *   to one opens it. A probe that hangs does not hold up the next. New calls have intervals of their own,
 * since the old ones may all be failing by their own fault.
 *
 * One or two calls that keep failing change nothing here, since the fault may lie in their requests. */
#include "agentd/model/flow.h"

#include <math.h>

#include "lib/base/backoff.h"
#include "lib/base/macros.h"

enum {
    FIRST_WINDOW = 50,
    REOPENED_WINDOW = 8,
    REFUSAL_MS = 500, /* a refusal is expected within this time */
    NEAR_REFUSAL_MS = 200,
    MOST_QUIET_ROUNDS = 3,
    IDLE_MS = 2000, /* after which the window starts again */
    SEVERAL_CALLS = 3,
    FAILURES_TO_CLOSE = 5,
    LONG_WAIT_MS = 2000, /* a provider that asks for more will refuse other requests too */
    PACE_KEEP_MS = 60000,
    TIMER_SLACK_MS = 10, /* that a pace makes up for */
};
static const double lowest_rate = 1.0 / 30, slowdown = 0.8;

uint64_t flow_ready_ms(const Flow *flow) {
    uint64_t ready_ms = (uint64_t)ceil(flow->next_ms);
    if (flow->is_closed || flow->unanswered < MAX(flow->window, 1))
        return ready_ms;
    uint64_t since_ms = flow->filled_ms ?: flow->sent_ms;
    return MAX(ready_ms, since_ms + (flow->is_near ? NEAR_REFUSAL_MS : REFUSAL_MS));
}

void flow_note_newcomer(Flow *flow) {
    if (!flow->is_closed)
        return;
    flow->next_ms = MIN(flow->next_ms, flow->newcomer_ms);
    flow->has_newcomer = true;
}

static void pause_before_probe(Flow *flow, uint64_t now_ms) {
    static const Backoff backoff = {.first_ms = 500, .longest_ms = 10000, .jitter_percent = 40};
    flow->next_ms = (double)(now_ms + backoff_ms(&backoff, flow->probes++));
    if (flow->has_newcomer || flow->probes == 1)
        flow->newcomer_ms = flow->next_ms;
    flow->has_newcomer = false;
}

uint64_t flow_send(Flow *flow, uint64_t now_ms) {
    double now = (double)now_ms, quiet_ms = (double)(now_ms - flow->sent_ms);
    if (!flow->window || (!flow->unanswered && quiet_ms > IDLE_MS)) {
        flow->window = FIRST_WINDOW;
        flow->quiet_rounds = 0;
        flow->filled_ms = 0;
    } else if (flow->unanswered >= flow->window && !flow->is_closed) {
        flow->quiet_rounds = MIN(flow->quiet_rounds + 1, MOST_QUIET_ROUNDS);
        flow->window = flow->unanswered << flow->quiet_rounds;
        flow->filled_ms = 0;
    }
    bool is_pace_unused = (now - flow->next_ms) * flow->rate > 1000;
    if (now_ms - flow->throttled_ms > PACE_KEEP_MS && is_pace_unused)
        flow->rate = 0;
    if (flow->is_closed)
        pause_before_probe(flow, now_ms);
    else if (flow->rate)
        flow->next_ms = MAX(flow->next_ms, now - TIMER_SLACK_MS) + 1000 / flow->rate;
    flow->recent = flow->recent * 1000 / (1000 + quiet_ms) + 1;
    flow->sent_ms = now_ms;
    if (++flow->unanswered >= flow->window && !flow->filled_ms && !flow->is_closed)
        flow->filled_ms = now_ms;
    return ++flow->sent;
}

void flow_reopen(Flow *flow) {
    if (flow->is_closed)
        flow->next_ms = flow->rate ? (double)flow->sent_ms + 1000 / flow->rate : 0;
    flow->is_closed = false;
    flow->failures = 0;
}

void flow_answered(Flow *flow, uint64_t request) {
    if (2 * flow->unanswered-- >= flow->window)
        flow->window++;
    if (request <= flow->closed_at)
        return;
    if (flow->is_closed)
        flow->window = flow->unanswered + REOPENED_WINDOW;
    flow_reopen(flow);
    if (request > flow->slowed_at)
        flow->rate += flow->is_searching ? MIN(flow->rate / 4, 1) : MIN(flow->rate / 16, 0.25);
}

static void slow_down(Flow *flow, double factor) {
    double in_use = MIN(flow->rate, 2 * flow->recent + 2); /* the pace may have outgrown the demand */
    flow->rate = MAX(in_use * factor, lowest_rate);
    flow->slowed_at = flow->sent;
    flow->is_searching = false;
}

static void note_throttle(Flow *flow, uint64_t request, const FlowFault *fault, uint64_t now_ms) {
    flow->recent = MAX(flow->recent - 1, 0);
    if (fault->failing_calls < SEVERAL_CALLS && (!flow->rate || fault->is_repeat))
        return;
    flow->throttled_ms = now_ms;
    if (!flow->rate)
        flow->paced_at = flow->slowed_at = flow->sent;
    if (request <= flow->paced_at) {
        flow->rate = MAX(flow->recent, 1);
        flow->is_searching = true;
    } else if (request > flow->slowed_at && !flow->is_closed) {
        slow_down(flow, slowdown);
    }
}

/* Returns whether several in a row have failed. Refusals come back sooner than answers, so it goes by the
 * order of sending. */
static bool count_failure(Flow *flow, uint64_t request) {
    flow->first_failed = flow->failures ? MIN(flow->first_failed, request) : request;
    flow->last_failed = flow->failures ? MAX(flow->last_failed, request) : request;
    uint64_t failures = ++flow->failures, span = flow->last_failed - flow->first_failed + 1;
    return failures >= FAILURES_TO_CLOSE && 4 * failures >= 3 * span;
}

void flow_failed(Flow *flow, uint64_t request, const FlowFault *fault, uint64_t now_ms) {
    flow->unanswered--;
    flow->quiet_rounds = 0;
    flow->filled_ms = 0;
    bool is_news = request > flow->closed_at;
    bool are_all_failing = is_news && count_failure(flow, request);
    if (flow->window > REOPENED_WINDOW && fault->failing_calls >= SEVERAL_CALLS)
        flow->window--;
    if (fault->is_throttle)
        note_throttle(flow, request, fault, now_ms);
    bool looks_down = are_all_failing || fault->asked_ms > LONG_WAIT_MS;
    if (!flow->is_closed && is_news && looks_down && fault->failing_calls >= SEVERAL_CALLS) {
        if (fault->is_throttle && request > flow->paced_at && are_all_failing)
            slow_down(flow, 0.5);
        flow->is_closed = true;
        flow->closed_at = flow->sent;
        flow->probes = 0;
        pause_before_probe(flow, now_ms);
    }
    if (flow->is_closed && fault->asked_ms > 0) {
        uint64_t ms = (uint64_t)fault->asked_ms;
        double asked_ms = (double)(now_ms + ms),
               jittered_ms = asked_ms + (double)jitter_ms(MIN(ms / 10, 1000));
        if (asked_ms > flow->next_ms)
            flow->next_ms = jittered_ms;
        if (asked_ms > flow->newcomer_ms)
            flow->newcomer_ms = jittered_ms;
    }
}

void flow_abandoned(Flow *flow) {
    flow->unanswered--;
}
