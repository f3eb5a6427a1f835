/* `agentd relay SOCKET PORT [HOST]` joins each connection to a unix socket with one to PORT on loopback, or
 * on HOST. It is how containers reach a server on the host. Its first line of output, which starts with
 * "reached" or "unreached", tells swarmctl that the socket is ready and whether the server answered.
 *
 * Invariants: an end is not read while the other has unsent bytes, so a link holds one chunk at most in each
 * direction. Each direction is shut down by itself, and a link is freed once both have ended and are sent. */
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agentd/launch/launch.h"

enum { CHUNK_BYTES = 64 * KIB, PROBE_TIMEOUT_S = 3, ACCEPT_PAUSE_MS = 100 };
enum { NEW_SOCKET = SOCK_NONBLOCK | SOCK_CLOEXEC };

typedef struct Link Link;

typedef struct {
    Link *link;
    int fd;
    Watch watch;
    Buf unsent; /* for this end; the other is not read meanwhile */
    bool ended; /* nothing more will be read from it */
} End;

struct Link {
    End client, server;
    const struct addrinfo *trying; /* while connecting */
};

static struct {
    const char *port;
    struct addrinfo *addresses;
    int listener;
    Watch accepting;
    Timer pause;
} relay;

static WatchCallback end_ready, connection_waits;

static End *other(End *end) {
    return end == &end->link->client ? &end->link->server : &end->link->client;
}

static void end_close(End *end) {
    watch_clear(&end->watch);
    fd_close(&end->fd);
    buf_clear(&end->unsent);
}

static void watch_end(End *end) {
    uint32_t events =
        (end->unsent.length ? EPOLLOUT : 0) | (end->ended || other(end)->unsent.length ? 0 : EPOLLIN);
    if (events)
        watch_set(&end->watch, end->fd, events, end_ready, end);
    else
        watch_clear(&end->watch); /* a hang-up would be reported on every turn of the loop */
}

static void watch_or_free(Link *link) {
    if (link->client.ended && link->server.ended && !link->client.unsent.length &&
        !link->server.unsent.length) {
        end_close(&link->client);
        end_close(&link->server);
        free(link);
        return;
    }
    watch_end(&link->client);
    watch_end(&link->server);
}

/* Returns how much is dealt with. What an end no longer takes is dropped: its reply may still be on the way.
 */
static size_t deliver(End *to, const char *data, size_t length) {
    ssize_t put = send(to->fd, data, length, MSG_NOSIGNAL);
    if (put < 0 && errno != EAGAIN && to == &to->link->client) {
        other(to)->ended = to->ended = true; /* nobody is left to read a reply */
        buf_clear(&other(to)->unsent);
    }
    if (put >= 0)
        return (size_t)put;
    return errno == EAGAIN ? 0 : length;
}

static void receive(End *from) {
    static char chunk[CHUNK_BYTES];
    End *to = other(from);
    ssize_t got = recv(from->fd, chunk, sizeof chunk, 0);
    if (got > 0) {
        size_t sent = deliver(to, chunk, (size_t)got);
        if (sent < (size_t)got)
            buf_add(&to->unsent, chunk + sent, (size_t)got - sent);
    } else if (got == 0 || errno != EAGAIN) {
        from->ended = true;
        shutdown(to->fd, SHUT_WR);
    }
}

static void end_ready(uint32_t events, void *user) {
    End *end = user;
    if (end->unsent.length)
        buf_consume(&end->unsent, deliver(end, end->unsent.data, end->unsent.length));
    if (!end->ended && !other(end)->unsent.length)
        receive(end);
    watch_or_free(end->link);
}

/* The client is connected already, so only a reply can tell it why there is no server. */
static void refuse(Link *link, int failure) {
    AUTO(json_t) body = json_pack(
        "{s:{s:s, s:o}}", "error", "code", "unreachable", "message",
        json_textf("cannot connect to localhost:%s on the host: %s", relay.port, strerror(failure)));
    AUTO(char) text = json_compact(body);
    AUTO(char) reply = xformat("HTTP/1.1 502 Bad Gateway\r\nContent-Type: application/json\r\n"
                               "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                               strlen(text), text);
    deliver(&link->client, reply, strlen(reply));
    shutdown(link->client.fd, SHUT_WR);
    link->server.ended = true;
    watch_or_free(link);
}

static WatchCallback connect_ended;

/* `failure` is the errno of the address before, if there was one. */
static void connect_from(Link *link, const struct addrinfo *address, int failure) {
    End *server = &link->server;
    for (; address; address = address->ai_next) {
        server->fd = socket(address->ai_family, SOCK_STREAM | NEW_SOCKET, 0);
        setsockopt(server->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (server->fd >= 0 &&
            (connect(server->fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            link->trying = address;
            watch_set(&server->watch, server->fd, EPOLLOUT, connect_ended, link);
            return;
        }
        failure = errno;
        end_close(server);
    }
    refuse(link, failure);
}

static void connect_ended(uint32_t events, void *user) {
    Link *link = user;
    int failure = 0;
    getsockopt(link->server.fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (!failure) {
        watch_or_free(link);
        return;
    }
    end_close(&link->server);
    connect_from(link, link->trying->ai_next, failure);
}

static void accept_connections(void *user) {
    watch_set(&relay.accepting, relay.listener, EPOLLIN, connection_waits, NULL);
}

static void connection_waits(uint32_t events, void *user) {
    int fd = accept4(relay.listener, NULL, NULL, NEW_SOCKET);
    if (fd >= 0) {
        Link *link = xalloc(sizeof *link);
        *link = (Link){.client = {.link = link, .fd = fd}, .server = {.link = link, .fd = -1}};
        connect_from(link, relay.addresses, 0);
    } else if (errno != EAGAIN) { /* out of descriptors */
        watch_clear(&relay.accepting);
        timer_set(&relay.pause, ACCEPT_PAUSE_MS, accept_connections, NULL);
    }
}

static Error *listen_at(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    unlink(path);
    relay.listener = socket(AF_UNIX, SOCK_STREAM | NEW_SOCKET, 0);
    if (bind(relay.listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(relay.listener, SOMAXCONN) < 0)
        return error_errno("listen on %s", path);
    return NULL;
}

static bool server_answers(void) {
    for (const struct addrinfo *address = relay.addresses; address; address = address->ai_next) {
        AUTO_FD fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = PROBE_TIMEOUT_S},
                   sizeof(struct timeval));
        if (connect(fd, address->ai_addr, address->ai_addrlen) == 0)
            return true;
    }
    return false;
}

static void stop(uint32_t number, void *done) {
    *(bool *)done = true;
}

static Error *run_relay(int argc, char **argv) {
    if (argc < 3 || argc > 4)
        return error_new(ERR_INVALID, "usage: agentd relay SOCKET PORT [HOST]");
    relay.port = argv[2];
    /* Without a host, this gives the loopback address of each family. */
    int fault =
        getaddrinfo(argv[3], relay.port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &relay.addresses);
    if (fault)
        return error_new(ERR_FAILED, "look up %s: %s", argv[3] ?: relay.port, gai_strerror(fault));
    Error *err = listen_at(argv[1]);
    if (err)
        return err;
    bool done = false;
    Watch terminate = {0};
    watch_signal(&terminate, SIGTERM, stop, &done);
    accept_connections(NULL);
    fprintf(stderr, "%s port %s\n", server_answers() ? "reached" : "unreached", relay.port);
    loop_run_until(&done);
    watch_clear(&terminate);
    return NULL;
}

static const Mode relay_mode = {.name = "relay", .run = run_relay};
TABLE_ROW(agentd_modes, relay_mode);
