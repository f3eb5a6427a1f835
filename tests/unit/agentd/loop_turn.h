/* For tests that play both ends of a connection, between turns of the loop. */
#pragma once

#include "lib/base/loop.h"

static inline void set_true(void *flag) {
    *(bool *)flag = true;
}

/* Whether anything was ready within `wait_us`. */
static inline bool loop_turn(uint64_t wait_us) {
    bool was_busy = sd_event_run(loop_event(), wait_us) > 0, done = false;
    Soon last = {0};
    soon_set_last(&last, set_true, &done);
    loop_run_until(&done);
    return was_busy;
}
