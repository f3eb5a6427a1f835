/* One connection of a tool, from its first byte until it closes. Invariants:
 *
 * - Only the head of a CONNECT is consumed here. All else stays in the socket for forward.h or the tunnel.
 * - A CONNECT is answered once. Unless its host gets a credential, 200 means that the server is connected.
 * - Every wait has a limit, but for a person's answer, which ends when the client leaves. */
#include "agentd/egress/proxy.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "agentd/egress/dial.h"
#include "agentd/egress/forward.h"
#include "agentd/egress/request_head.h"
#include "lib/base/memory_cap.h"
#include "lib/base/sequence.h"

enum {
    HEAD_TIMEOUT_MS = 30000,
    LOOK_UP_TIMEOUT_MS = 60000,
    MAX_CLIENTS = 1024,
    /* A client costs two descriptors, or for a moment four. The API takes over half of them. */
    DESCRIPTORS_PER_CLIENT = 16,
    FORWARDING_BYTES = 512 * KIB, /* what TLS and HTTP hold beyond a tunnel */
    REFUSAL_BYTES = 1000,
};

typedef struct {
    Sequence sequence;
    Egress *egress;
    int fd;
    Origin origin;
    RequestHead head;
    Watch departure;
    bool is_answered;
    size_t reserved_bytes;
    Dial dial;
    HttpSocket server;
} Client;

int proxy_refusal_status(const Error *err) {
    switch (err->kind) {
    case ERR_INVALID:
        return 400;
    case ERR_FORBIDDEN:
        return 403;
    case ERR_TOO_LARGE:
        return 431;
    case ERR_BUSY:
    case ERR_CANCELLED:
        return 503;
    case ERR_TIMEOUT:
        return 504;
    default:
        return 502;
    }
}

char *proxy_refusal_text(const Error *err) {
    AUTO(char) whole = xformat("%s%s%s", err->message, err->remedy ? "; " : "", err->remedy ?: "");
    char *text = xstrndup(whole, MIN(strlen(whole), REFUSAL_BYTES));
    for (unsigned char *at = (unsigned char *)text; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = ' ';
    return text;
}

static void send_text(int fd, const char *text) {
    send(fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT); /* the socket's buffer is still empty */
}

static void discard(int fd, size_t length) {
    char unwanted[REQUEST_HEAD_LIMIT];
    recv(fd, unwanted, MIN(length, sizeof unwanted), MSG_DONTWAIT);
}

static void send_refusal(int fd, const Error *err) {
    AUTO(char) text = proxy_refusal_text(err);
    AUTO(char) reply = xformat("HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                               "Connection: close\r\n\r\n%s\n",
                               proxy_refusal_status(err), text, strlen(text) + 1, text);
    send_text(fd, reply);
    shutdown(fd, SHUT_WR);
    discard(fd, REQUEST_HEAD_LIMIT); /* closing with unread bytes would reset the connection */
}

static void answer(Client *client) {
    if (!client->is_answered)
        send_text(client->fd, "HTTP/1.1 200 Connection established\r\n\r\n");
    client->is_answered = true;
}

static Error *too_many(size_t count, const char *resource) {
    Error *err =
        error_new(ERR_BUSY, "this agent's tools have %zu connections open, which is all that %s allows",
                  count, resource);
    return error_remedy(err, "close some, and try again");
}

static Error *check_descriptors(const Egress *egress) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    if (egress->client_count >= MAX_CLIENTS)
        return too_many(egress->client_count, "the proxy");
    if (egress->client_count >= limit.rlim_cur / DESCRIPTORS_PER_CLIENT)
        return too_many(egress->client_count, "the limit on open files");
    return NULL;
}

/* Even if every client stalls with its buffers full, they leave the daemon two thirds of its memory. */
static Error *check_memory(const Egress *egress, size_t bytes) {
    if (memory_is_capped() && egress->client_bytes + bytes > (size_t)memory_use().cap / 3)
        return too_many(egress->client_count, "its memory limit");
    if (!memory_fits(MEMORY_FOR_ACCEPTED_WORK, (int64_t)bytes))
        return error_remedy(error_new(ERR_BUSY, "the agent is too short of memory for another connection"),
                            "try again later");
    return NULL;
}

static void reserve(Client *client, size_t bytes) {
    client->reserved_bytes += bytes;
    client->egress->client_bytes += bytes;
}

static Op *forward(Client *client, const Dial *dial, Then then) {
    Error *err = check_memory(client->egress, FORWARDING_BYTES);
    if (err)
        return sequence_end(client, err, NULL);
    reserve(client, FORWARDING_BYTES);
    if (dial)
        answer(client);
    client->is_answered = true;
    return egress_forward_start(client->egress, &client->fd, &client->origin, dial, then);
}

typedef struct {
    Op op;
    Client *client;
    Watch watch;
} HeadRead;

/* What has been peeked at stays readable, so the watch is edge-triggered. */
static void peek_at_head(uint32_t events, void *user) {
    HeadRead *reading = user;
    Client *client = reading->client;
    char data[REQUEST_HEAD_LIMIT];
    ssize_t got = recv(client->fd, data, sizeof data, MSG_PEEK | MSG_DONTWAIT);
    bool has_ended = got == 0 || (got < 0 && errno != EAGAIN) || events & EPOLLRDHUP;
    Error *err = got > 0 ? request_head_parse(data, (size_t)got, &client->head) : NULL;
    if (err || client->head.kind != HEAD_INCOMPLETE)
        op_finish(&reading->op, err, NULL);
    else if (has_ended)
        op_finish(&reading->op, error_new(ERR_INVALID, "the request ended before its head did"), NULL);
    else
        watch_set(&reading->watch, client->fd, EPOLLIN | EPOLLRDHUP | EPOLLET, peek_at_head, reading);
}

static void head_read_clear(void *self) {
    watch_clear(&((HeadRead *)self)->watch);
}

static Op *read_head(void *self) {
    static const OpType type = {.size = sizeof(HeadRead), .clear = head_read_clear};
    HeadRead *reading = op_new(&type, NEXT(self));
    reading->client = self;
    peek_at_head(0, reading);
    if (op_stopped(&reading->op))
        return &reading->op;
    return op_limit(&reading->op, HEAD_TIMEOUT_MS,
                    error_new(ERR_TIMEOUT, "no request came within %s", duration_text(HEAD_TIMEOUT_MS).text));
}

static Op *forward_other_method(void *self) {
    Client *client = self;
    if (client->head.kind == HEAD_CONNECT)
        return NULL;
    return forward(client, NULL, THEN(&client->sequence, op_forward));
}

static void client_left(uint32_t events, void *user) {
    Client *client = user;
    watch_clear(&client->departure);
    op_cancel(&client->sequence.op);
}

static Op *decide(void *self) {
    Client *client = self;
    const Destination *destination = &client->head.destination;
    discard(client->fd, client->head.length);
    if (*client->head.token)
        memcpy(client->origin.token, client->head.token, sizeof client->origin.token);
    /* This cannot tell a client that has left from one that has only finished sending. */
    if (egress_policy_judge(egress_policy(client->egress), destination) == EGRESS_ASK)
        watch_set(&client->departure, client->fd, EPOLLRDHUP, client_left, client);
    return egress_decide_start(client->egress, &client->origin, destination, NEXT(self));
}

static Op *find_route(void *self) {
    Client *client = self;
    watch_clear(&client->departure);
    client->dial = (Dial){.egress = client->egress,
                          .user = &client->sequence.op,
                          .origin = client->origin,
                          .destination = client->head.destination,
                          .reaches_private = json_is_true(client->sequence.last),
                          .knows_no_proxy = client->head.is_transparent};
    return op_limit(dial_start(&client->dial, NEXT(self)), LOOK_UP_TIMEOUT_MS,
                    error_new(ERR_TIMEOUT, "the look-up of %s took too long", client->dial.destination.host));
}

/* That gives the descriptor back if the client turns out to speak neither TLS nor HTTP. */
static Op *forward_if_credential_host(void *self) {
    Client *client = self;
    CredentialList credentials =
        egress_policy_credentials(egress_policy(client->egress), &client->head.destination);
    free(credentials.items);
    return credentials.count ? forward(client, &client->dial, NEXT(self)) : NULL;
}

static Op *connect_to_server(void *self) {
    Client *client = self;
    if (client->fd < 0)
        return sequence_end(self, NULL, NULL);
    client->sequence.doing = xstrdup(destination_text(&client->head.destination).text);
    return http_connect_start(&client->head.destination, &client->dial.route, &client->server, NEXT(self));
}

static Op *join_both(void *self) {
    Client *client = self;
    answer(client);
    Op *tunnel = tunnel_start(&client->egress->tunnels, client->fd, &client->server, NEXT(self));
    client->fd = -1;
    return tunnel;
}

static void client_clear(void *self) {
    Client *client = self;
    watch_clear(&client->departure);
    if (client->sequence.op.error && !client->is_answered)
        send_refusal(client->fd, client->sequence.op.error);
    fd_close(&client->fd);
    http_socket_close(&client->server);
    dial_clear(&client->dial);
    client->egress->client_count--;
    client->egress->client_bytes -= client->reserved_bytes;
}

void egress_serve(Egress *egress, int fd, const Origin *origin) {
    static Step *const steps[] = {read_head,
                                  forward_other_method,
                                  decide,
                                  find_route,
                                  forward_if_credential_host,
                                  connect_to_server,
                                  join_both,
                                  NULL};
    AUTO(Error) no_room = check_descriptors(egress) ?: check_memory(egress, TUNNEL_MOST_BYTES);
    if (no_room) {
        send_refusal(fd, no_room);
        close(fd);
        return;
    }
    Client *client = sequence_new(sizeof *client, client_clear, (Then){.parent = egress->work});
    client->egress = egress;
    client->fd = fd;
    client->origin = *origin;
    client->server.fd = -1;
    egress->client_count++;
    reserve(client, TUNNEL_MOST_BYTES);
    sequence_run(client, steps);
}
