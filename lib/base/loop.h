/* The process's one event loop. It is made on first use, so fork before using it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

typedef void Callback(void *user);

sd_event *loop_event(void);
/* Runs until `*done` is true. Only the top of a program calls it, never a callback. */
void loop_run_until(const bool *done);
/* Releases the loop, so that a leak check sees only real leaks. */
void loop_close(void);

uint64_t clock_monotonic_ms(void);
int64_t clock_unix_ms(void);

/* Unix time for the stamps of one job, whose differences are durations. If the system's clock is set back,
 * this one goes on from where it was. It starts zeroed. */
typedef struct {
    int64_t offset_ms; /* from the monotonic clock */
} JobClock;
/* `latest_ms` is the job's latest stamp, which may be from before a restart; or 0. */
int64_t job_clock_ms(JobClock *clock, int64_t latest_ms);

/* Soon, Timer and Watch are embedded in their owner, start zeroed, and are cleared before it is freed. */

/* Runs once, after the callbacks of all that is ready and before the loop waits. Asking twice runs it once.
 */
typedef struct Soon {
    TAILQ_ENTRY(Soon) link;
    Callback *callback;
    void *user;
    bool last;
} Soon;
void soon_set(Soon *soon, Callback *callback, void *user);
/* Likewise, but after all others, to gather what they produce. */
void soon_set_last(Soon *soon, Callback *callback, void *user);
void soon_clear(Soon *soon);

/* Runs once, at most 3% late. Setting it again moves it. */
typedef struct {
    sd_event_source *source;
    Callback *callback;
    void *user;
} Timer;
void timer_set(Timer *timer, uint64_t ms, Callback *callback, void *user);
void timer_clear(Timer *timer);
/* Of one that is set. */
uint64_t timer_left_ms(const Timer *timer);

/* Level-triggered. Setting it again changes the events; clear it before closing the descriptor. Returns false
 * for what cannot be polled, such as a regular file. */
typedef void WatchCallback(uint32_t events, void *user);
typedef struct {
    bool is_set; /* on a descriptor */
    int fd;
    uint32_t events;
    struct epoll_event *pending; /* while it waits its turn among those that are ready */
    sd_event_source *signal;
    WatchCallback *callback;
    void *user;
} Watch;
bool watch_set(Watch *watch, int fd, uint32_t events, WatchCallback *callback, void *user);
/* Blocks the signal and reports it through the loop; do so before any thread starts. `events` is its number.
 * Clearing the watch leaves the signal blocked. */
void watch_signal(Watch *watch, int number, WatchCallback *callback, void *user);
void watch_clear(Watch *watch);
