#include "agentd/model/rate.h"

typedef struct RateWaiter {
    Op op;
    RateLimiter *limiter;
    TAILQ_ENTRY(RateWaiter) link;
    bool is_queued;
} RateWaiter;

static void dequeue(void *self) {
    RateWaiter *waiter = self;
    RateLimiter *limiter = waiter->limiter;
    if (waiter->is_queued)
        TAILQ_REMOVE(&limiter->waiters, waiter, link);
    waiter->is_queued = false;
    if (TAILQ_EMPTY(&limiter->waiters))
        timer_clear(&limiter->refill);
}

static void admit(void *self) {
    RateLimiter *limiter = self;
    double now = (double)clock_monotonic_ms();
    for (RateWaiter *first; (first = TAILQ_FIRST(&limiter->waiters));) {
        double wait_ms = limiter->full_at_ms - limiter->burst_ms - now;
        if (wait_ms > 0) {
            timer_set(&limiter->refill, (uint64_t)wait_ms + 1, admit, limiter);
            return;
        }
        limiter->full_at_ms = MAX(limiter->full_at_ms, now) + limiter->interval_ms;
        dequeue(first);
        op_finish(&first->op, NULL, NULL);
    }
}

void rate_limiter_init(RateLimiter *limiter) {
    *limiter = (RateLimiter){.waiters = TAILQ_HEAD_INITIALIZER(limiter->waiters)};
}

void rate_limiter_set(RateLimiter *limiter, double calls, double per_ms) {
    double now = (double)clock_monotonic_ms();
    /* What was sent under the old limit counts against the new one. */
    double sent = rate_limiter_is_on(limiter) ? MAX(limiter->full_at_ms - now, 0) / limiter->interval_ms : 0;
    limiter->interval_ms = calls > 0 ? per_ms / calls : 0;
    limiter->burst_ms = limiter->interval_ms * MAX(calls - 1, 0);
    limiter->full_at_ms = now + limiter->interval_ms * MIN(sent, calls);
    admit(limiter);
}

bool rate_limiter_is_on(const RateLimiter *limiter) {
    return limiter->interval_ms > 0;
}

Op *rate_limiter_admit_start(RateLimiter *limiter, Then then) {
    static const OpType type = {.size = sizeof(RateWaiter), .clear = dequeue};
    RateWaiter *waiter = op_new(&type, then);
    waiter->limiter = limiter;
    waiter->is_queued = true;
    TAILQ_INSERT_TAIL(&limiter->waiters, waiter, link);
    admit(limiter);
    return &waiter->op;
}
