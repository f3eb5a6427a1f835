/* An agent's `rate_limit`: a token bucket that all of its model requests share. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    TAILQ_HEAD(, RateWaiter) waiters;
    Timer refill; /* set only while a request waits */
    double interval_ms, burst_ms;
    double full_at_ms; /* when the bucket will have made up for every request so far */
} RateLimiter;

/* It starts with no limit, and holds nothing once no request waits. */
void rate_limiter_init(RateLimiter *limiter);
/* No `calls` is no limit. It holds at once, also for requests that wait. */
void rate_limiter_set(RateLimiter *limiter, double calls, double per_ms);
bool rate_limiter_is_on(const RateLimiter *limiter);
/* Done when a request may go out, in the order of asking. */
Op *rate_limiter_admit_start(RateLimiter *limiter, Then then);
