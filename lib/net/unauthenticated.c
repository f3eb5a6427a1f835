#include "lib/net/unauthenticated.h"

#include <sys/socket.h>

/* The time for a request, or for each stride of a long body. */
enum { PATIENCE_MS = 10000, STRIDE_BYTES = 64 * KIB };

struct Stranger {
    TAILQ_ENTRY(Stranger) link;
    int fd;
    bool is_listed;
    uint64_t due_ms;
    size_t held;
};

static struct {
    TAILQ_HEAD(, Stranger) list; /* the first is due first */
    size_t count, held;
    Timer timer;
} strangers = {.list = TAILQ_HEAD_INITIALIZER(strangers.list)};

static void unlist(Stranger *stranger) {
    if (!stranger->is_listed)
        return;
    stranger->is_listed = false;
    TAILQ_REMOVE(&strangers.list, stranger, link);
    strangers.held -= stranger->held;
    if (!--strangers.count)
        timer_clear(&strangers.timer);
}

static void drop(Stranger *stranger) {
    shutdown(stranger->fd, SHUT_RDWR);
    unlist(stranger);
}

static void drop_overdue(void *user) {
    uint64_t now_ms = clock_monotonic_ms();
    Stranger *first;
    while ((first = TAILQ_FIRST(&strangers.list)) && first->due_ms <= now_ms)
        drop(first);
    if (first)
        timer_set(&strangers.timer, first->due_ms - now_ms, drop_overdue, NULL);
}

static void put_last(Stranger *stranger) {
    stranger->due_ms = clock_monotonic_ms() + PATIENCE_MS;
    TAILQ_INSERT_TAIL(&strangers.list, stranger, link);
}

static void renew(Stranger *stranger) {
    TAILQ_REMOVE(&strangers.list, stranger, link);
    put_last(stranger);
}

Stranger *stranger_new(int fd, size_t places) {
    Stranger *stranger = xalloc(sizeof *stranger);
    *stranger = (Stranger){.fd = fd, .is_listed = true};
    put_last(stranger);
    if (!strangers.count++)
        timer_set(&strangers.timer, PATIENCE_MS, drop_overdue, NULL);
    if (strangers.count > places)
        drop(TAILQ_FIRST(&strangers.list));
    return stranger;
}

void stranger_free(Stranger *stranger) {
    unlist(stranger);
    free(stranger);
}

void stranger_vouch(Stranger *stranger) {
    unlist(stranger);
}

static Stranger *largest_holder(Stranger *largest) {
    Stranger *stranger;
    TAILQ_FOREACH(stranger, &strangers.list, link)
        if (stranger->held > largest->held)
            largest = stranger;
    return largest;
}

void stranger_hold(Stranger *stranger, size_t bytes, size_t budget) {
    if (!stranger->is_listed)
        return;
    if (stranger->held % STRIDE_BYTES + bytes >= STRIDE_BYTES)
        renew(stranger);
    stranger->held += bytes;
    strangers.held += bytes;
    if (strangers.held > budget)
        drop(largest_holder(stranger));
}

void stranger_served(Stranger *stranger) {
    if (!stranger->is_listed)
        return;
    strangers.held -= stranger->held;
    stranger->held = 0;
    renew(stranger);
}
