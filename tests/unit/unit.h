#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lib/base/base.h"

static inline void assert_ok(Error *err) {
    if (err)
        fail_msg("%s", err->message);
}

/* Takes `err`. */
static inline void assert_fails(Error *err, const char *part) {
    assert_non_null(err);
    if (!strstr(err->message, part))
        fail_msg("\"%s\" lacks \"%s\"", err->message, part);
    error_free(err);
}

/* Seeded, so that a property test fails the same way every time. */
static inline size_t random_below(uint64_t *seed, size_t bound) {
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (size_t)(*seed >> 33) % MAX(bound, 1);
}

#define UNIT_MAIN(...)                                                                                       \
    int main(void) {                                                                                         \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                                     \
        return cmocka_run_group_tests(tests, NULL, NULL);                                                    \
    }
#define TEST cmocka_unit_test
