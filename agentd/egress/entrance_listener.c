#include "agentd/egress/entrance_listener.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/log.h"

enum { WAIT_LIMIT_NS = 5 * 1000 * 1000, PAUSE_MS = 100 };

static int socket_option(int fd, int name) {
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

int socket_protocol(int fd) {
    int family = socket_option(fd, SO_DOMAIN);
    return family == AF_INET || family == AF_INET6 ? socket_option(fd, SO_PROTOCOL) : 0;
}

static void never_linger(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
}

static void interrupt(int number) {
}

static Error *make_alarm(timer_t *alarm) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
    event._sigev_un._tid = gettid(); /* glibc has no public name for it */
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL) < 0 ||
        timer_create(CLOCK_MONOTONIC, &event, alarm) < 0)
        return error_errno("make a timer");
    return NULL;
}

static void start_alarm(timer_t alarm) {
    const struct timespec limit = {.tv_nsec = WAIT_LIMIT_NS};
    timer_settime(alarm, 0, &(struct itimerspec){limit, limit}, NULL);
}

/* The sockets in its unread packets are closed with it, and only a signal ends their lingering. */
void socket_discard(int *fd) {
    if (*fd < 0)
        return;
    never_linger(*fd);
    timer_t alarm = NULL;
    AUTO(Error) no_alarm = make_alarm(&alarm);
    if (!no_alarm)
        start_alarm(alarm);
    fd_close(fd);
    if (!no_alarm)
        timer_delete(alarm);
}

/* Whoever else holds the listener can make it block and take the waiting connection, and accept() has no flag
 * against that. So a signal ends any wait. */
static int accept_briefly(const Listener *listener) {
    start_alarm(listener->alarm);
    int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC), failure = errno;
    timer_settime(listener->alarm, 0, &(struct itimerspec){0}, NULL);
    errno = failure;
    return fd;
}

static void watch_listener(void *user);

static void connection_waits(uint32_t events, void *user) {
    Listener *listener = user;
    int fd = accept_briefly(listener);
    if (fd >= 0) {
        never_linger(fd); /* it has the listener's options */
        listener->accepted(fd, listener->user);
    } else if (errno == EINTR || errno == EINVAL) {
        log_error(NULL,
                  "a tool host has tampered with its proxy's socket, which stays closed until it restarts");
        listener_close(listener);
    } else if (errno != EAGAIN && errno != ECONNABORTED) { /* out of descriptors */
        watch_clear(&listener->watch);
        timer_set(&listener->pause, PAUSE_MS, watch_listener, listener);
    }
}

static void watch_listener(void *user) {
    Listener *listener = user;
    watch_set(&listener->watch, listener->fd, EPOLLIN, connection_waits, listener);
}

Error *listener_open(Listener *listener, int fd, void (*accepted)(int fd, void *user), void *user) {
    bool listens = socket_protocol(fd) == IPPROTO_TCP && socket_option(fd, SO_ACCEPTCONN);
    Error *err = listens ? make_alarm(&listener->alarm) : error_new(ERR_INVALID, "it is no TCP listener");
    if (err) {
        socket_discard(&fd);
        return err;
    }
    fcntl(fd, F_SETFL, O_NONBLOCK);
    listener->fd = fd;
    listener->accepted = accepted;
    listener->user = user;
    watch_listener(listener);
    return NULL;
}

void listener_close(Listener *listener) {
    if (!listener->accepted)
        return;
    watch_clear(&listener->watch);
    timer_clear(&listener->pause);
    timer_delete(listener->alarm);
    socket_discard(&listener->fd);
    *listener = (Listener){0};
}
