#include "agentd/run/clock.h"

#include "agentd/run/agent.h"
#include "agentd/run/child.h"
#include "agentd/run/waiting.h"
#include "agentd/store/store.h"

/* The top run's deadline must pass first, or it would go on as if only a child had failed. */
enum { CHILD_MARGIN_MS = 1000 };

uint64_t clock_read(const Run *run) {
    return run->clock.base_ms + (run->clock.since_ms ? clock_monotonic_ms() - run->clock.since_ms : 0);
}

static uint64_t deadline_of(const Run *run) {
    return (uint64_t)run->state.start->limits.timeout_ms.value;
}

uint64_t clock_left_for_child(const Run *run) {
    uint64_t deadline = deadline_of(run);
    return deadline ? deadline - MIN(clock_read(run), deadline) + CHILD_MARGIN_MS : 0;
}

static bool should_tick(const Run *run) {
    const RunState *state = &run->state;
    bool at_work = state->end ? state->running_children : run->queue.has_turn && !run->hold.source;
    return at_work && !state_has_questions(state) && !store_fault(run->agent->store) &&
           !children_any_down(run);
}

static Error *overdue(const char *limit, const char *what, uint64_t ms) {
    Error *err =
        error_new(ERR_TIMEOUT, "%s took longer than its %s of %s", what, limit, duration_text(ms).text);
    return error_remedy(error_code(err, limit), "raise limits.%s", limit);
}

static void alarm_fired(void *run) {
    run_changed(run);
}

void clock_advance(Run *run) {
    uint64_t now = clock_read(run), next = UINT64_MAX;
    bool ticking = should_tick(run);
    if (ticking != (run->clock.since_ms != 0)) {
        run->clock.base_ms = now;
        run->clock.since_ms = ticking ? clock_monotonic_ms() : 0;
    }
    uint64_t deadline = deadline_of(run), transfer_limit = (uint64_t)run->pinned->limits.transfer_timeout_ms;
    if (deadline && now >= deadline)
        run_stop(run, waiting_explain(run, overdue("timeout", "the run", deadline)));
    else if (deadline)
        next = deadline;
    Child *child;
    TAILQ_FOREACH(child, &run->state.children, link) {
        if (!transfer_limit || child->has_ended || child->stop_error)
            continue;
        uint64_t due = (uint64_t)record_of(child->start)->clock_ms + transfer_limit;
        if (now >= due)
            child_stop(run, child,
                       waiting_explain(run, overdue("transfer_timeout", "the handoff", transfer_limit)));
        else
            next = MIN(next, due);
    }
    if (ticking && next != UINT64_MAX)
        timer_set(&run->clock.alarm, next - now, alarm_fired, run);
    else
        timer_clear(&run->clock.alarm);
}
