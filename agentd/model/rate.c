#include "agentd/model/rate.h"

typedef struct Waiter {
    Op op;
    TAILQ_ENTRY(Waiter) link;
    bool queued;
} Waiter;

static TAILQ_HEAD(, Waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static Timer refill;
static double interval_ms, burst_ms;
static double full_at_ms; /* when the bucket will have made up for every request so far */

static void dequeue(void *self) {
    Waiter *waiter = self;
    if (waiter->queued)
        TAILQ_REMOVE(&waiters, waiter, link);
    waiter->queued = false;
    if (TAILQ_EMPTY(&waiters))
        timer_clear(&refill);
}

static void admit(void *unused) {
    double now = (double)clock_monotonic_ms();
    for (Waiter *first; (first = TAILQ_FIRST(&waiters));) {
        double wait_ms = full_at_ms - burst_ms - now;
        if (wait_ms > 0) {
            timer_set(&refill, (uint64_t)wait_ms + 1, admit, NULL);
            return;
        }
        full_at_ms = MAX(full_at_ms, now) + interval_ms;
        dequeue(first);
        op_finish(&first->op, NULL, NULL);
    }
}

void rate_set_limit(const json_t *limit) {
    double now = (double)clock_monotonic_ms(), calls = jnum(limit, "calls");
    /* What was sent under the old limit counts against the new one. */
    double sent = rate_is_limited() ? MAX(full_at_ms - now, 0) / interval_ms : 0;
    interval_ms = calls > 0 ? jnum(limit, "per_ms") / calls : 0;
    burst_ms = interval_ms * MAX(calls - 1, 0);
    full_at_ms = now + interval_ms * MIN(sent, calls);
    admit(NULL);
}

bool rate_is_limited(void) {
    return interval_ms > 0;
}

Op *rate_admit_start(Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = dequeue};
    Waiter *waiter = op_new(&type, then);
    waiter->queued = true;
    TAILQ_INSERT_TAIL(&waiters, waiter, link);
    admit(NULL);
    return &waiter->op;
}
