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

Op *rate_wait_start(const json_t *limit, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = dequeue};
    Waiter *waiter = op_new(&type, then);
    double calls = jnum(limit, "calls"), interval = calls > 0 ? jnum(limit, "per_ms") / calls : 0;
    if (interval < interval_ms || interval > interval_ms)
        full_at_ms = 0; /* a new limit starts with a full bucket */
    interval_ms = interval;
    burst_ms = interval * MAX(calls - 1, 0);
    waiter->queued = true;
    TAILQ_INSERT_TAIL(&waiters, waiter, link);
    admit(NULL);
    return &waiter->op;
}
