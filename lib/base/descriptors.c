#include "lib/base/descriptors.h"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include "lib/base/base.h"
#include "lib/base/log.h"

enum { LOG_EVERY_MS = 60000 };

unsigned descriptors_raise_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, (rlim_t)1 << 20);
    setrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)limit.rlim_cur;
}

Error *descriptors_check(void) {
    AUTO_FD probe = eventfd(0, EFD_CLOEXEC);
    if (probe >= 0 || (errno != EMFILE && errno != ENFILE))
        return NULL;
    struct rlimit limit;
    Error *err = errno == ENFILE || getrlimit(RLIMIT_NOFILE, &limit) < 0
                     ? error_new(ERR_UNAVAILABLE, "the system is out of file descriptors")
                     : error_new(ERR_UNAVAILABLE, "out of file descriptors, at the limit of %llu open files",
                                 (unsigned long long)limit.rlim_cur);
    err = error_remedy(error_code(err, "out_of_descriptors"), DESCRIPTORS_REMEDY);
    static uint64_t next_log_ms;
    if (clock_monotonic_ms() >= next_log_ms) {
        next_log_ms = clock_monotonic_ms() + LOG_EVERY_MS;
        log_warn(NULL, "%s; new connections wait; %s", err->message, err->remedy);
    }
    return err;
}
