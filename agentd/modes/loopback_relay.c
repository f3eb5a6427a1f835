/* `agentd relay SOCKET PORT [HOST]` joins each connection to a unix socket with one to PORT on loopback, or
 * on HOST. It is how containers reach a server on the host. Its first line of output, which starts with
 * "reached" or "unreached", tells swarmctl that the socket is ready and whether the server answered. */
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "agentd/egress/tunnel.h"
#include "agentd/launch/launch.h"

enum { PROBE_TIMEOUT_S = 3, ACCEPT_PAUSE_MS = 100 };
enum { NEW_SOCKET = SOCK_NONBLOCK | SOCK_CLOEXEC };

/* A client, until its server is connected. */
typedef struct {
    int client, server;
    Watch watch;
    const struct addrinfo *trying;
} Link;

static struct {
    const char *port;
    struct addrinfo *addresses;
    int listener;
    Watch accepting;
    Timer pause;
    Tunnels tunnels;
} relay;

static WatchCallback connection_waits;

static void close_server(Link *link) {
    watch_clear(&link->watch);
    fd_close(&link->server);
}

/* A client that is still sending would take a closed socket for the failure, and never read the reply. */
static void discard_request(uint32_t events, void *user) {
    Link *link = user;
    char unwanted[TUNNEL_CHUNK_BYTES];
    ssize_t got = recv(link->client, unwanted, sizeof unwanted, 0);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    watch_clear(&link->watch);
    close(link->client);
    free(link);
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
    send(link->client, reply, strlen(reply), MSG_NOSIGNAL);
    shutdown(link->client, SHUT_WR);
    watch_set(&link->watch, link->client, EPOLLIN, discard_request, link);
}

static WatchCallback connect_ended;

/* `failure` is the errno of the address before, if there was one. */
static void connect_from(Link *link, const struct addrinfo *address, int failure) {
    for (; address; address = address->ai_next) {
        link->server = socket(address->ai_family, SOCK_STREAM | NEW_SOCKET, 0);
        if (link->server >= 0 &&
            (connect(link->server, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            link->trying = address;
            watch_set(&link->watch, link->server, EPOLLOUT, connect_ended, link);
            return;
        }
        failure = errno;
        close_server(link);
    }
    refuse(link, failure);
}

static void connect_ended(uint32_t events, void *user) {
    Link *link = user;
    int failure = 0;
    getsockopt(link->server, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (!failure) {
        watch_clear(&link->watch);
        tunnel_start(&relay.tunnels, link->client, &(HttpSocket){.fd = link->server}, DETACHED);
        free(link);
        return;
    }
    close_server(link);
    connect_from(link, link->trying->ai_next, failure);
}

static void accept_connections(void *user) {
    watch_set(&relay.accepting, relay.listener, EPOLLIN, connection_waits, NULL);
}

static void connection_waits(uint32_t events, void *user) {
    int fd = accept4(relay.listener, NULL, NULL, NEW_SOCKET);
    if (fd >= 0) {
        Link *link = xalloc(sizeof *link);
        *link = (Link){.client = fd, .server = -1};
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
