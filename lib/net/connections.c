/* libmicrohttpd could accept by itself, but after it has once run out of descriptors it waits for one of its
 * own connections to close, which for idle ones takes minutes. */
#include "lib/net/connections.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/base/descriptors.h"
#include "lib/base/log.h"
#include "lib/net/exchange.h"

enum {
    MAX_UNAUTHENTICATED = 4096,
    ACCEPTS_PER_TURN = 32,
    RETRY_MS = 20,
    LEAST_IDLE_MS = 500, /* a client that has just had its reply may be sending the next request */
    LOG_EVERY_MS = 60000,
};

static struct {
    HttpServer *server;
    int listener;
    size_t count, max_count, max_unauthenticated;
    TAILQ_HEAD(, Connection) idle; /* the longest first */
    Watch watch;
    Timer retry; /* set in place of `watch` while there is no room */
    uint64_t next_log_ms;
} all = {.listener = -1, .idle = TAILQ_HEAD_INITIALIZER(all.idle)};

static void accept_waiting(uint32_t events, void *unused);

static void watch_listener(void *unused) {
    timer_clear(&all.retry);
    watch_set(&all.watch, all.listener, EPOLLIN, accept_waiting, NULL);
}

static void close_longest_idle(void) {
    Connection *connection;
    while ((connection = TAILQ_FIRST(&all.idle)) &&
           clock_monotonic_ms() - connection->idle_since_ms >= LEAST_IDLE_MS) {
        connection_set_idle(connection, false);
        int unread = 0;
        if (ioctl(connection->fd, FIONREAD, &unread) == 0 && !unread) {
            shutdown(connection->fd, SHUT_RDWR);
            return;
        }
    }
}

static void wait_for_room(void) {
    close_longest_idle();
    watch_clear(&all.watch);
    timer_set(&all.retry, RETRY_MS, watch_listener, NULL);
}

static void log_too_many(void) {
    if (clock_monotonic_ms() < all.next_log_ms)
        return;
    all.next_log_ms = clock_monotonic_ms() + LOG_EVERY_MS;
    log_warn(NULL, "%zu connections are all that the limit on open files allows; new connections wait; %s",
             all.count, DESCRIPTORS_REMEDY);
}

/* False if there is no room. Only the first try shows that someone is waiting for it. */
static bool accept_some(void) {
    for (int accepted = 0; accepted < ACCEPTS_PER_TURN; accepted++) {
        if (all.count >= all.max_count) {
            if (!accepted)
                log_too_many();
            return accepted;
        }
        int fd = accept4(all.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            bool is_exhausted = errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM;
            if (is_exhausted)
                error_free(descriptors_check());
            return accepted || !is_exhausted;
        }
        http_server_add(all.server, fd, NULL);
    }
    return true;
}

static void accept_waiting(uint32_t events, void *unused) {
    if (!accept_some())
        wait_for_room();
}

void connections_listen(int listener, HttpServer *server, unsigned descriptors) {
    fcntl(listener, F_SETFL, O_NONBLOCK);
    all.listener = listener;
    all.server = server;
    all.max_unauthenticated = MIN(descriptors / 8, MAX_UNAUTHENTICATED);
    /* Every waiting run may hold a caller's connection and a model's. */
    all.max_count = descriptors / 2 + all.max_unauthenticated;
    watch_listener(NULL);
}

void connections_stop(void) {
    timer_clear(&all.retry);
    watch_clear(&all.watch);
    fd_close(&all.listener);
}

Connection *connection_new(int fd) {
    Connection *connection = xalloc(sizeof *connection);
    connection->fd = fd;
    connection->unauthenticated = unauthenticated_new(fd, all.max_unauthenticated);
    all.count++;
    return connection;
}

void connection_free(Connection *connection) {
    connection_set_idle(connection, false);
    unauthenticated_free(connection->unauthenticated);
    free(connection);
    all.count--;
    if (all.retry.source)
        watch_listener(NULL);
}

void connection_set_idle(Connection *connection, bool is_idle) {
    if (connection->idle_since_ms)
        TAILQ_REMOVE(&all.idle, connection, link);
    connection->idle_since_ms = is_idle ? clock_monotonic_ms() : 0;
    if (is_idle)
        TAILQ_INSERT_TAIL(&all.idle, connection, link);
}
