#include "lib/net/handshakes.h"

#include <sys/socket.h>

enum { RESUMED_PER_TURN = 8 };

typedef struct Handshake {
    LIST_ENTRY(Handshake) link;
    struct MHD_Connection *connection;
    Timer limit; /* libmicrohttpd's own does not run while it is suspended */
    bool is_suspended;
} Handshake;

static void resume(Handshakes *handshakes, Handshake *handshake) {
    if (!handshake->is_suspended)
        return;
    handshake->is_suspended = false;
    epoll_ctl(handshakes->poll_fd, EPOLL_CTL_DEL, connection_socket(handshake->connection), NULL);
    MHD_resume_connection(handshake->connection);
}

static void resume_ready(uint32_t events, void *self) {
    Handshakes *handshakes = self;
    struct epoll_event ready[RESUMED_PER_TURN];
    int count = epoll_wait(handshakes->poll_fd, ready, COUNT(ready), 0);
    for (int i = 0; i < count; i++)
        resume(handshakes, ready[i].data.ptr);
    http_server_wake(handshakes->server);
}

static void give_up(void *self) {
    shutdown(connection_socket(((Handshake *)self)->connection), SHUT_RDWR);
}

void handshakes_add(Handshakes *handshakes, HttpServer *server, struct MHD_Connection *connection,
                    uint64_t limit_ms) {
    if (LIST_EMPTY(&handshakes->all)) {
        handshakes->server = server;
        handshakes->poll_fd = epoll_create1(EPOLL_CLOEXEC);
        if (!watch_set(&handshakes->watch, handshakes->poll_fd, EPOLLIN, resume_ready, handshakes)) {
            fd_close(&handshakes->poll_fd);
            return;
        }
    }
    Handshake *handshake = xalloc(sizeof *handshake);
    handshake->connection = connection;
    timer_set(&handshake->limit, limit_ms, give_up, handshake);
    LIST_INSERT_HEAD(&handshakes->all, handshake, link);
}

static void handshake_free(Handshakes *handshakes, Handshake *handshake) {
    LIST_REMOVE(handshake, link);
    timer_clear(&handshake->limit);
    free(handshake);
    if (!LIST_EMPTY(&handshakes->all))
        return;
    watch_clear(&handshakes->watch);
    fd_close(&handshakes->poll_fd);
}

void handshakes_remove(Handshakes *handshakes, const struct MHD_Connection *connection) {
    Handshake *handshake = LIST_FIRST(&handshakes->all);
    while (handshake && handshake->connection != connection)
        handshake = LIST_NEXT(handshake, link);
    if (handshake)
        handshake_free(handshakes, handshake);
}

/* GnuTLS describes a session only once its handshake has ended. */
static bool has_ended(gnutls_session_t session) {
    char *description = gnutls_session_get_desc(session);
    bool is_described = description;
    gnutls_free(description);
    return is_described;
}

static void suspend_or_free(Handshakes *handshakes, Handshake *handshake) {
    struct MHD_Connection *connection = handshake->connection;
    gnutls_session_t session =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    struct epoll_event event = {gnutls_record_get_direction(session) ? EPOLLOUT : EPOLLIN,
                                {.ptr = handshake}};
    if (has_ended(session)) {
        handshake_free(handshakes, handshake);
    } else if (epoll_ctl(handshakes->poll_fd, EPOLL_CTL_ADD, connection_socket(connection), &event) == 0) {
        handshake->is_suspended = true;
        MHD_suspend_connection(connection);
    }
}

void handshakes_suspend(Handshakes *handshakes) {
    for (Handshake *handshake = LIST_FIRST(&handshakes->all), *next; handshake; handshake = next) {
        next = LIST_NEXT(handshake, link);
        if (!handshake->is_suspended)
            suspend_or_free(handshakes, handshake);
    }
}

void handshakes_resume(Handshakes *handshakes) {
    Handshake *handshake;
    LIST_FOREACH(handshake, &handshakes->all, link)
        resume(handshakes, handshake);
}
