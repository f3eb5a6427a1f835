/* For LD_PRELOAD: the system's clock is an hour behind while the file that CLOCK_SET_BACK names exists. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    const char *path = getenv("CLOCK_SET_BACK");
    if (clock == CLOCK_REALTIME && path && access(path, F_OK) == 0)
        now->tv_sec -= 3600;
    return result;
}
