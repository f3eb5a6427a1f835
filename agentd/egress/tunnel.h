/* Copies bytes both ways between two connections. */
#pragma once

#include "lib/net/http_socket.h"

/* Tunnels that share one small part of each turn of the loop. A zeroed one is empty, and holds nothing when
 * its last tunnel has ended. */
typedef struct {
    size_t count;
    int poll_fd;
    Watch watch;
} Tunnels;

/* The most that one tunnel holds, when neither side reads. */
enum { TUNNEL_CHUNK_BYTES = 64 * KIB, TUNNEL_MOST_BYTES = 2 * TUNNEL_CHUNK_BYTES };

/* Takes `client` and `*server`; a plain server is `&(HttpSocket){.fd = fd}`. It is done
 * when both directions have ended. A cancel resets both connections. */
Op *tunnel_start(Tunnels *tunnels, int client, HttpSocket *server, Then then);
