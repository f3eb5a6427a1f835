#include "lib/base/backoff.h"

#include <sodium.h>

#include "lib/base/macros.h"

enum { MOST_DOUBLINGS = 32 };

uint64_t jitter_ms(uint64_t most_ms) {
    return randombytes_uniform((uint32_t)most_ms);
}

uint64_t backoff_ms(const Backoff *backoff, unsigned earlier) {
    uint64_t ms = MIN(backoff->first_ms << MIN(earlier, MOST_DOUBLINGS), backoff->longest_ms);
    return ms - jitter_ms(ms * backoff->jitter_percent / 100);
}
