/* Invariants:
 *
 * - An end is not read while the other has unsent bytes, so a tunnel holds one chunk at most each way.
 * - Each direction is shut down by itself, so a peer that has finished sending still gets its reply.
 * - What is sent to a broken end is dropped, but all that it sent before is delivered. Only then is the other
 *   end reset, so that it cannot take a cut stream for a whole one.
 * - The descriptors have an epoll of their own, which hands out those that are ready in rotation. A turn of
 *   the loop serves a few, however many are busy. */
#include "agentd/egress/tunnel.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "lib/base/backoff.h"

enum { ENDS_PER_TURN = 8, KEEPALIVE_S = 60 };

typedef struct Tunnel Tunnel;

typedef struct {
    Tunnel *tunnel;
    HttpSocket socket;
    uint32_t events; /* that it is polled for */
    Buf unsent;      /* for this end */
    bool has_ended;  /* nothing more will be read from it */
    bool is_broken;
} End;

struct Tunnel {
    Op op;
    Tunnels *tunnels;
    End client, server;
    Timer reset;
    unsigned reset_waits;
    bool ends_cleanly;
};

static End *other(End *end) {
    return end == &end->tunnel->client ? &end->tunnel->server : &end->tunnel->client;
}

/* An end with nothing to do is told once of a failure: a hang-up would be reported on every turn. */
static uint32_t wanted_events(End *end) {
    bool reads = !end->has_ended && !other(end)->unsent.length;
    return ((end->unsent.length ? EPOLLOUT : 0) | (reads ? EPOLLIN : 0)) ?: EPOLLONESHOT;
}

static bool poll_end(End *end, int change) {
    if (wanted_events(end) == end->events)
        return true;
    end->events = wanted_events(end);
    struct epoll_event event = {end->events, {.ptr = end}};
    return epoll_ctl(end->tunnel->tunnels->poll_fd, change, end->socket.fd, &event) == 0;
}

static void mark_broken(End *end) {
    end->is_broken = true;
    buf_clear(&end->unsent);
}

/* Returns how much is dealt with. */
static size_t deliver(End *to, const char *data, size_t length) {
    ssize_t put = http_socket_send(&to->socket, data, length);
    if (put >= 0 || errno == EAGAIN)
        return (size_t)MAX(put, 0);
    to->is_broken = true;
    return length;
}

static void flush(End *to) {
    buf_consume(&to->unsent, deliver(to, to->unsent.data, to->unsent.length));
    if (!to->unsent.length)
        buf_clear(&to->unsent);
}

static void pass_on(End *to, const char *data, size_t length) {
    if (to->is_broken)
        return;
    /* TLS must be offered the same memory again after a short write. */
    size_t sent = to->socket.tls ? 0 : deliver(to, data, length);
    if (sent < length)
        buf_add(&to->unsent, data + sent, length - sent);
    if (to->socket.tls)
        flush(to);
}

static void receive(End *from) {
    char chunk[TUNNEL_CHUNK_BYTES];
    ssize_t got = http_socket_receive(&from->socket, chunk, sizeof chunk);
    if (got > 0) {
        pass_on(other(from), chunk, (size_t)got);
        return;
    }
    if (got < 0 && errno == EAGAIN)
        return;
    from->has_ended = true;
    if (got < 0)
        mark_broken(from);
    if (!from->is_broken)
        shutdown(other(from)->socket.fd, SHUT_WR);
}

/* A peer that has closed looks like one that has only finished sending, until it is probed. */
static void probe_if_quiet(const End *end) {
    setsockopt(end->socket.fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(end->socket.fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_S}, sizeof(int));
}

static bool is_gone(const End *end) {
    return end->is_broken && end->has_ended;
}

/* A reset discards what the kernel has not yet sent, and no event says when that is nothing. */
static void reset_when_delivered(void *user) {
    static const Backoff pauses = {.first_ms = 1, .longest_ms = 1000};
    Tunnel *tunnel = user;
    End *left = is_gone(&tunnel->client) ? &tunnel->server : &tunnel->client;
    int queued = 0;
    ioctl(left->socket.fd, SIOCOUTQ, &queued);
    if (left->is_broken || (!queued && !left->unsent.length))
        op_finish(&tunnel->op, NULL, NULL);
    else
        timer_set(&tunnel->reset, backoff_ms(&pauses, tunnel->reset_waits++), reset_when_delivered, tunnel);
}

static void carry_on(Tunnel *tunnel) {
    End *client = &tunnel->client, *server = &tunnel->server;
    if (is_gone(client) || is_gone(server)) {
        reset_when_delivered(tunnel);
    } else if (client->has_ended && server->has_ended && !client->unsent.length && !server->unsent.length) {
        tunnel->ends_cleanly = true;
        op_finish(&tunnel->op, NULL, NULL);
    }
    if (op_stopped(&tunnel->op))
        return;
    poll_end(client, EPOLL_CTL_MOD);
    poll_end(server, EPOLL_CTL_MOD);
}

static void serve_end(End *end, uint32_t events) {
    if (op_stopped(&end->tunnel->op))
        return;
    if (events & EPOLLERR)
        mark_broken(end);
    if (end->unsent.length)
        flush(end);
    if (!end->has_ended && !other(end)->unsent.length) {
        receive(end);
        if (end->has_ended && !other(end)->has_ended)
            probe_if_quiet(end);
    }
    carry_on(end->tunnel);
}

/* A tunnel that finishes here is freed only after this returns. */
static void serve_ready_ends(uint32_t events, void *user) {
    struct epoll_event ready[ENDS_PER_TURN];
    int count = epoll_wait(((Tunnels *)user)->poll_fd, ready, COUNT(ready), 0);
    for (int i = 0; i < count; i++)
        serve_end(ready[i].data.ptr, ready[i].events);
}

static void close_end(End *end) {
    epoll_ctl(end->tunnel->tunnels->poll_fd, EPOLL_CTL_DEL, end->socket.fd, NULL);
    /* Set either way: a tool host that shares the socket may have asked for a close that waits. */
    struct linger linger = {.l_onoff = !end->tunnel->ends_cleanly};
    setsockopt(end->socket.fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
    http_socket_close(&end->socket);
    buf_clear(&end->unsent);
}

static void tunnel_clear(void *self) {
    Tunnel *tunnel = self;
    timer_clear(&tunnel->reset);
    close_end(&tunnel->client);
    close_end(&tunnel->server);
    if (--tunnel->tunnels->count)
        return;
    watch_clear(&tunnel->tunnels->watch);
    fd_close(&tunnel->tunnels->poll_fd);
}

static bool join(Tunnels *tunnels) {
    if (!tunnels->count++ || tunnels->poll_fd < 0)
        tunnels->poll_fd = epoll_create1(EPOLL_CLOEXEC);
    return tunnels->poll_fd >= 0 &&
           watch_set(&tunnels->watch, tunnels->poll_fd, EPOLLIN, serve_ready_ends, tunnels);
}

Op *tunnel_start(Tunnels *tunnels, int client, HttpSocket *server, Then then) {
    static const OpType type = {.size = sizeof(Tunnel), .clear = tunnel_clear};
    Tunnel *tunnel = op_new(&type, then);
    tunnel->tunnels = tunnels;
    tunnel->client = (End){.tunnel = tunnel, .socket.fd = client, .unsent = server->early};
    tunnel->server = (End){.tunnel = tunnel, .socket = {.fd = server->fd, .tls = server->tls}};
    *server = (HttpSocket){.fd = -1};
    /* The peers have chosen their own packets, and holding one back would add a round trip. */
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(tunnel->server.socket.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!join(tunnels) || !poll_end(&tunnel->client, EPOLL_CTL_ADD) ||
        !poll_end(&tunnel->server, EPOLL_CTL_ADD))
        op_finish(&tunnel->op, error_errno("open a tunnel"), NULL);
    return &tunnel->op;
}
