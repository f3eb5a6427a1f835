/* Each turn runs the deferred callbacks, then waits once in sd-event. A callback may clear or free any Watch,
 * even one that is ready in the same batch: clearing it takes it out of the batch, through `pending`. */
#include "lib/base/loop.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/macros.h"

enum { READY_BATCH = 256, DUE_BATCH = 1024, DUE_MS = 10 };

static sd_event *event;
static sd_event_source *descriptors;
static TAILQ_HEAD(, Soon) due[2] = {TAILQ_HEAD_INITIALIZER(due[0]),
                                    TAILQ_HEAD_INITIALIZER(due[1])}; /* indexed by Soon.last */

/* These calls fail only when memory or descriptors have run out. */
static void must(int result) {
    if (result < 0) {
        fprintf(stderr, "event loop: %s\n", strerror(-result));
        abort();
    }
}

sd_event *loop_event(void) {
    if (!event) {
        must(sd_event_new(&event));
        signal(SIGPIPE, SIG_IGN);
    }
    return event;
}

void loop_close(void) {
    descriptors = sd_event_source_disable_unref(descriptors);
    event = sd_event_unref(event);
}

/* Bounded, so that work which keeps deferring itself cannot starve I/O. */
static void run_due(bool last) {
    Soon *soon;
    uint64_t until_ms = TAILQ_EMPTY(&due[last]) ? 0 : clock_monotonic_ms() + DUE_MS;
    for (int turns = DUE_BATCH; turns && (soon = TAILQ_FIRST(&due[last])); turns--) {
        Callback *callback = soon->callback;
        soon_clear(soon);
        callback(soon->user);
        if (turns % 4 == 1 && clock_monotonic_ms() > until_ms)
            break;
    }
}

void loop_run_until(const bool *done) {
    while (!*done) {
        run_due(false);
        run_due(true);
        if (!*done)
            must(sd_event_run(loop_event(), TAILQ_EMPTY(&due[0]) && TAILQ_EMPTY(&due[1]) ? UINT64_MAX : 0));
    }
}

static int64_t read_clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

uint64_t clock_monotonic_ms(void) {
    return (uint64_t)read_clock_us(CLOCK_MONOTONIC) / 1000;
}

int64_t clock_unix_ms(void) {
    return read_clock_us(CLOCK_REALTIME) / 1000;
}

int64_t job_clock_ms(JobClock *clock, int64_t latest_ms) {
    int64_t monotonic_ms = (int64_t)clock_monotonic_ms(), unix_ms = clock_unix_ms();
    int64_t own_ms = monotonic_ms + clock->offset_ms;
    bool was_set_back = own_ms - unix_ms > 2; /* the two clocks are rounded apart */
    int64_t now_ms = MAX(was_set_back ? own_ms : unix_ms, latest_ms);
    clock->offset_ms = now_ms - monotonic_ms;
    return now_ms;
}

void soon_set(Soon *soon, Callback *callback, void *user) {
    if (!soon->callback)
        TAILQ_INSERT_TAIL(&due[soon->last], soon, link);
    soon->callback = callback;
    soon->user = user;
}

void soon_set_last(Soon *soon, Callback *callback, void *user) {
    soon_clear(soon);
    soon->last = true;
    soon_set(soon, callback, user);
}

void soon_clear(Soon *soon) {
    if (soon->callback)
        TAILQ_REMOVE(&due[soon->last], soon, link);
    soon->callback = NULL;
}

static int timer_fired(sd_event_source *source, uint64_t now, void *user) {
    Timer *timer = user;
    timer->callback(timer->user);
    return 0;
}

void timer_set(Timer *timer, uint64_t ms, Callback *callback, void *user) {
    timer_clear(timer);
    *timer = (Timer){.callback = callback, .user = user};
    uint64_t us = MIN(ms, (uint64_t)1 << 50) * 1000;
    uint64_t slack_us = MIN(us / 32 + 1, 250000); /* slack lets timers share one kernel wake-up */
    must(sd_event_add_time(loop_event(), &timer->source, CLOCK_MONOTONIC,
                           (uint64_t)read_clock_us(CLOCK_MONOTONIC) + us, slack_us, timer_fired, timer));
}

void timer_clear(Timer *timer) {
    timer->source = sd_event_source_disable_unref(timer->source);
}

uint64_t timer_left_ms(const Timer *timer) {
    uint64_t due_us = 0, now_us = (uint64_t)read_clock_us(CLOCK_MONOTONIC);
    must(sd_event_source_get_time(timer->source, &due_us));
    return (due_us - MIN(due_us, now_us)) / 1000;
}

static void forget_pending(Watch *watch) {
    if (watch->pending)
        MOVE(watch->pending)->data.ptr = NULL;
}

static int dispatch_ready(sd_event_source *source, int fd, uint32_t events, void *unused) {
    static struct epoll_event ready[READY_BATCH];
    int count = epoll_wait(fd, ready, COUNT(ready), 0);
    for (int i = 0; i < count; i++)
        ((Watch *)ready[i].data.ptr)->pending = &ready[i];
    for (int i = 0; i < count; i++) {
        Watch *watch = ready[i].data.ptr;
        if (!watch)
            continue;
        watch->pending = NULL;
        watch->callback(ready[i].events, watch->user);
    }
    return 0;
}

/* sd-event dispatches one source for each wait, and the kernel polls all that are ready again in each. With
 * many ready at once that is quadratic, so the descriptors have an epoll of their own. */
static int descriptor_set(void) {
    if (!descriptors) {
        int fd = epoll_create1(EPOLL_CLOEXEC);
        must(fd < 0 ? -errno
                    : sd_event_add_io(loop_event(), &descriptors, fd, EPOLLIN, dispatch_ready, NULL));
        sd_event_source_set_io_fd_own(descriptors, true);
    }
    return sd_event_source_get_io_fd(descriptors);
}

bool watch_set(Watch *watch, int fd, uint32_t events, WatchCallback *callback, void *user) {
    watch->callback = callback;
    watch->user = user;
    if (watch->is_set && watch->events == events)
        return true;
    forget_pending(watch);
    struct epoll_event wanted = {events, {.ptr = watch}};
    if (epoll_ctl(descriptor_set(), watch->is_set ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &wanted) < 0)
        return false;
    watch->fd = fd;
    watch->events = events;
    return watch->is_set = true;
}

static int signal_arrived(sd_event_source *source, const struct signalfd_siginfo *info, void *user) {
    Watch *watch = user;
    watch->callback(info->ssi_signo, watch->user);
    return 0;
}

void watch_signal(Watch *watch, int number, WatchCallback *callback, void *user) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, NULL);
    watch_clear(watch);
    *watch = (Watch){.callback = callback, .user = user};
    must(sd_event_add_signal(loop_event(), &watch->signal, number, signal_arrived, watch));
}

void watch_clear(Watch *watch) {
    forget_pending(watch);
    if (watch->is_set)
        epoll_ctl(descriptor_set(), EPOLL_CTL_DEL, watch->fd, NULL);
    watch->is_set = false;
    watch->signal = sd_event_source_disable_unref(watch->signal);
}
