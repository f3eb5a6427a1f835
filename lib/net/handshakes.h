/* Rests a server's connections whose TLS handshakes wait for their clients. libmicrohttpd takes such a
 * connection to be always ready, and would have the loop spin until the client sends more. */
#pragma once

#include "lib/net/exchange.h"

/* A zeroed one is empty, and holds nothing when its last handshake has ended. */
typedef struct {
    LIST_HEAD(, Handshake) all;
    HttpServer *server;
    int poll_fd; /* of its own, since the loop may be watching the same sockets */
    Watch watch;
} Handshakes;

/* The connection is closed unless its handshake ends within `limit_ms`. */
void handshakes_add(Handshakes *handshakes, HttpServer *server, struct MHD_Connection *connection,
                    uint64_t limit_ms);
/* Before a connection is closed. Accepts one whose handshake has ended. */
void handshakes_remove(Handshakes *handshakes, const struct MHD_Connection *connection);
/* After each MHD_run(): suspends those that are unfinished, each until its socket is ready. */
void handshakes_suspend(Handshakes *handshakes);
/* Before the server's last MHD_run(). */
void handshakes_resume(Handshakes *handshakes);
