/* The server's connections, and the accepting of new ones. When there is no room for one more, the longest
 * idle is closed; if all are busy, the new one waits in the listener's backlog until there is. */
#pragma once

#include "lib/net/http_server.h"
#include "lib/net/unauthenticated.h"

typedef struct Connection {
    int fd;
    Unauthenticated *unauthenticated;
    TAILQ_ENTRY(Connection) link; /* while it is idle */
    uint64_t idle_since_ms;       /* 0 unless it is between two requests */
} Connection;

/* Takes `listener`, and hands what it accepts to `server`. `descriptors` is the process's limit. */
void connections_listen(int listener, HttpServer *server, unsigned descriptors);
/* Closes the listener. */
void connections_stop(void);

Connection *connection_new(int fd);
/* Before its socket is closed. */
void connection_free(Connection *connection);
void connection_set_idle(Connection *connection, bool is_idle);
