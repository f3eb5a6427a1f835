/* A client's connection goes to one of two HTTP servers, plain or TLS, which are made when first needed. A
 * request that names its own destination is judged by itself; others go where their CONNECT was judged to
 * lead. Each takes its secrets from the policy that is then in force. */
#include "agentd/egress/forward.h"

#include <sys/socket.h>

#include "agentd/egress/authority.h"
#include "agentd/egress/forward_transfer.h"
#include "agentd/egress/proxy.h"
#include "agentd/egress/request_head.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"

enum { FIRST_BYTES_TIMEOUT_MS = 30000, SERVER_SPEAKS_FIRST_MS = 2000 };

struct Forwarder {
    HttpServer *plain, *tls;
    Turns turns; /* of the downloads that wait to read on */
};

typedef struct {
    Sequence sequence;
    Egress *egress;
    int *fd;
    Origin origin;
    const Dial *dial; /* NULL if each request names its own destination */
    ClientProtocol protocol;
} Client;

/* One request. */

typedef struct {
    Sequence sequence;
    Exchange *exchange;
    ForwardHead head;
    Dial dial; /* or only a copy of the connection's route */
    ReplyFilter filter;
} Request;

static void request_clear(void *self) {
    Request *request = self;
    forward_head_clear(&request->head);
    dial_clear(&request->dial);
    reply_filter_clear(&request->filter);
}

static Op *parse(void *self) {
    Request *request = self;
    const Exchange *exchange = request->exchange;
    return sequence_check(
        self, forward_head_parse(&request->head, exchange_method(exchange), exchange_target(exchange)));
}

static Op *decide(void *self) {
    Request *request = self;
    Dial *dial = &request->dial;
    dial->destination = request->head.destination;
    dial->is_plain_http = !request->head.is_tls;
    return egress_decide_start(dial->egress, &dial->origin, &dial->destination, NEXT(self));
}

static Op *find_route(void *self) {
    Request *request = self;
    request->dial.reaches_private = json_is_true(request->sequence.last);
    return dial_start(&request->dial, NEXT(self));
}

static Op *swap(void *self) {
    Request *request = self;
    Mask *mask = &request->filter.mask;
    /* The error pages of a company's proxy may quote the request, with the password that it was sent. */
    bool is_read_by_proxy = request->dial.route.kind == ROUTE_PROXY && !request->head.is_tls;
    AUTO(json_t) proxy_secrets = is_read_by_proxy ? http_proxy_logins() : NULL;
    EACH_ITEM(proxy_secrets, secret)
        mask_add_secret(mask, json_string_value(secret));
    Error *err = forward_head_swap(&request->head, egress_policy(request->dial.egress), mask);
    if (err)
        log_warn(NULL, "%s", err->message);
    reply_filter_prepare(&request->filter, &request->head.headers);
    return sequence_check(self, err);
}

static Op *send_on(void *self) {
    Request *request = self;
    request->sequence.doing = xstrdup(destination_text(&request->head.destination).text);
    return forward_transfer_start(request->exchange, &request->head, &request->dial.route, &request->filter,
                                  &request->dial.egress->forwarder->turns, NEXT(self));
}

/* A reply that has begun can only be broken off, so the log alone has the cause. */
static void request_ended(Error *err, json_t *result, void *exchange) {
    json_decref(result);
    if (!err)
        return;
    AUTO(char) text = proxy_refusal_text(err);
    if (err->kind == ERR_FAILED)
        log_warn(NULL, "a tool's request failed: %s", text);
    Buf body = {0};
    buf_printf(&body, "%s\n", text);
    exchange_reply(exchange, proxy_refusal_status(err), "text/plain", &body);
    error_free(err);
}

static Error *admit(Exchange *exchange, void *client) {
    *(Client **)exchange_state(exchange) = client;
    exchange_defer_body(exchange);
    return NULL;
}

static void handle(Exchange *exchange) {
    static Step *const unrouted[] = {parse, decide, find_route, swap, send_on, NULL};
    static Step *const routed[] = {parse, swap, send_on, NULL};
    const Client *client = *(Client **)exchange_state(exchange);
    Request *request =
        sequence_new(sizeof *request, request_clear, (Then){exchange_op(exchange), request_ended, exchange});
    request->exchange = exchange;
    request->head.is_tls = client->protocol == CLIENT_SPEAKS_TLS;
    request->head.headers = exchange_headers(exchange);
    if (client->dial)
        request->head.destination = client->dial->destination;
    request->dial = (Dial){.egress = client->egress, .user = &request->sequence.op, .origin = client->origin};
    const char *authorization = exchange_header(exchange, "Proxy-Authorization");
    if (authorization)
        request_head_read_token(authorization, request->dial.origin.token);
    /* A company may have another proxy for plain HTTP, or none. */
    bool has_route = client->dial && (request->head.is_tls || client->dial->route.kind != ROUTE_PROXY);
    if (has_route)
        request->dial.route = client->dial->route;
    sequence_run(request, has_route ? routed : unrouted);
}

static void release(void *state) {
}

/* One connection. */

typedef struct {
    Op op;
    Client *client;
    Watch watch;
} Peek;

static void peek_clear(void *self) {
    watch_clear(&((Peek *)self)->watch);
}

static void first_bytes_arrived(uint32_t events, void *self) {
    Peek *peek = self;
    char data[32];
    ssize_t got = recv(*peek->client->fd, data, sizeof data, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    peek->client->protocol = client_protocol_of(data, (size_t)MAX(got, 0));
    op_finish(&peek->op, NULL, NULL);
}

/* On any other port, a silent client may be waiting for its server's greeting. */
static bool is_surely_http(const Client *client) {
    const Destination *destination = &client->dial->destination;
    CredentialList credentials = egress_policy_credentials(egress_policy(client->egress), destination);
    bool is_named = false;
    EACH_OF(credentials, credential)
        EACH_OF((*credential)->hosts, rule)
            is_named = is_named || (rule->port && egress_rule_covers(rule, destination));
    free(credentials.items);
    return is_named || destination->port == HTTP_PORT || destination->port == HTTPS_PORT;
}

static Op *find_protocol(void *self) {
    static const OpType type = {.size = sizeof(Peek), .clear = peek_clear};
    Client *client = self;
    if (!client->dial) {
        client->protocol = CLIENT_SPEAKS_HTTP;
        return NULL;
    }
    Peek *peek = op_new(&type, NEXT_ANYWAY(self));
    peek->client = client;
    watch_set(&peek->watch, *client->fd, EPOLLIN, first_bytes_arrived, peek);
    return op_limit(&peek->op, is_surely_http(client) ? FIRST_BYTES_TIMEOUT_MS : SERVER_SPEAKS_FIRST_MS,
                    error_new(ERR_TIMEOUT, "the client is silent"));
}

static Op *serve(void *self) {
    static const HttpService service = {admit, handle, release, sizeof(Client *)};
    Client *client = self;
    if (client->protocol == CLIENT_SPEAKS_OTHER)
        return NULL;
    Egress *egress = client->egress;
    egress->forwarder = egress->forwarder ?: xalloc(sizeof(Forwarder));
    bool is_tls = client->protocol == CLIENT_SPEAKS_TLS;
    HttpServer **server = is_tls ? &egress->forwarder->tls : &egress->forwarder->plain;
    const KeyPair *identity = &(KeyPair){0};
    Error *err = *server ? NULL : http_server_new(&service, is_tls, server);
    if (!err && is_tls)
        err = authority_issue(egress->authority, client->dial->destination.host, &identity);
    if (err)
        return sequence_end(self, err, NULL);
    int fd = *client->fd;
    *client->fd = -1;
    return http_server_adopt_start(*server, fd, identity->certificate, identity->key, NEXT(self));
}

Op *egress_forward_start(Egress *egress, int *fd, const Origin *origin, const Dial *dial, Then then) {
    static Step *const steps[] = {find_protocol, serve, NULL};
    Client *client = sequence_new(sizeof *client, NULL, then);
    client->egress = egress;
    client->fd = fd;
    client->origin = *origin;
    client->dial = dial;
    return sequence_run(client, steps);
}

void forwarder_free(Forwarder *forwarder) {
    if (!forwarder)
        return;
    http_server_free(forwarder->plain);
    http_server_free(forwarder->tls);
    free(forwarder);
}
