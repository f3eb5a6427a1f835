/* libmicrohttpd, driven from the loop. Each request is an Exchange, an Op that finishes when the request ends
 * however it does, and so cancels the work below it. The service admits a request on its head alone, before
 * any of the body is buffered, and handles it at most once. While it has no reply, the connection is
 * suspended and costs nothing. */
#include "lib/net/http_server.h"

#include <netinet/in.h>

#include "lib/base/descriptors.h"
#include "lib/base/memory_cap.h"
#include "lib/net/connections.h"
#include "lib/net/exchange.h"
#include "lib/net/handshakes.h"
#include "lib/net/tls_identity.h"

enum { IDLE_TIMEOUT_S = 120, CONNECTION_MEMORY = 16 * 1024 };
/* Half of it holds a request's head, and the pieces of a body pass through it. */
enum { ADOPTED_CONNECTION_MEMORY = 128 * 1024 };
enum { UNAUTHENTICATED_FULL_BODIES = 2 };
/* A small body may be the cancel or the answer that frees memory, so it is never refused for the lack of it.
 * A larger one is parsed, which takes twice its size again. */
enum { SMALL_BODY_BYTES = 16 * KIB, LARGE_BODY_BYTES = 256 * KIB, PARSE_COPIES = 2 };

struct HttpServer {
    struct MHD_Daemon *daemon;
    const HttpService *service;
    void *user;
    OpType exchange_type;
    size_t body_limit;
    bool tls, stopping;
    Watch watch;
    Timer timer;
    uint64_t timer_due_ms;
    Soon soon;
    LIST_HEAD(, Exchange) exchanges;
    Handshakes handshakes;
    AdoptedConnection *arriving; /* while it is being added */
};

/* The one that listens. Others serve only the connections that they adopt. */
static HttpServer listening = {.body_limit = 32 * MIB};

static void drive(void *self);

static void timer_due(void *self) {
    HttpServer *server = self;
    server->timer_due_ms = 0;
    drive(server);
}

static void drive(void *self) {
    HttpServer *server = self;
    MHD_run(server->daemon);
    handshakes_suspend(&server->handshakes);
    MHD_UNSIGNED_LONG_LONG ms;
    if (MHD_get_timeout(server->daemon, &ms) != MHD_YES)
        return;
    uint64_t due_ms = clock_monotonic_ms() + ms;
    if (!ms) {
        http_server_wake(server);
    } else if (!server->timer_due_ms || due_ms < server->timer_due_ms) { /* firing early is harmless */
        server->timer_due_ms = due_ms;
        timer_set(&server->timer, ms, timer_due, server);
    }
}

static void sockets_ready(uint32_t events, void *server) {
    drive(server);
}

void http_server_wake(HttpServer *server) {
    soon_set(&server->soon, drive, server);
}

/* A Connection on the server that listens, and an AdoptedConnection on another. */
static void *connection_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static Unauthenticated *unauthenticated_of(struct MHD_Connection *connection) {
    const Connection *accepted = connection_of(connection);
    return accepted->unauthenticated;
}

void exchange_vouch(Exchange *exchange) {
    if (exchange->connection)
        unauthenticated_exempt(unauthenticated_of(exchange->connection));
}

static Error *body_too_large(const HttpServer *server) {
    return error_remedy(error_new(ERR_TOO_LARGE, "the request body is over the limit of %s",
                                  size_text(server->body_limit).text),
                        "send less, or raise limits.max_request_bytes");
}

static Error *check_memory(const Exchange *exchange, size_t body_bytes, int64_t more) {
    bool keeps_reserve = body_bytes > LARGE_BODY_BYTES && exchange->priority == BODY_OF_NEW_WORK;
    MemoryPurpose purpose = keeps_reserve ? MEMORY_FOR_ACCEPTED_WORK : MEMORY_FOR_LAST_WORK;
    if (body_bytes <= SMALL_BODY_BYTES || exchange->priority == BODY_ALWAYS_READ ||
        memory_fits(purpose, more))
        return NULL;
    return memory_refusal("this request", (int64_t)exchange->body.length + exchange->held_bytes + more);
}

Error *exchange_hold_memory(Exchange *exchange, size_t bytes) {
    int64_t more = (int64_t)bytes - exchange->held_bytes;
    Error *err = more > 0 ? check_memory(exchange, exchange->body.length, more) : NULL;
    if (!err)
        memory_hold(&exchange->held_bytes, (int64_t)bytes);
    return err;
}

void exchange_set_priority(Exchange *exchange, BodyPriority priority) {
    exchange->priority = priority;
}

static Error *check_declared_body(Exchange *exchange) {
    size_t length = strtoull(exchange_header(exchange, "Content-Length") ?: "0", NULL, 10);
    if (length > exchange->server->body_limit)
        return body_too_large(exchange->server);
    exchange->refusal = check_memory(exchange, length, (1 + PARSE_COPIES) * (int64_t)length);
    /* A client that has not asked whether to send its body would miss a reply that came before its end. */
    return exchange_header(exchange, "Expect") ? MOVE(exchange->refusal) : NULL;
}

static void admit(Exchange *exchange) {
    exchange->admitted = true;
    Error *err = exchange->server->service->admit(exchange, exchange->user);
    if (!err && !exchange->deferred.is_on)
        err = check_declared_body(exchange);
    if (err)
        exchange_reply_error(exchange, err);
}

void exchange_defer_body(Exchange *exchange) {
    exchange->deferred.is_on = true;
}

void exchange_take_body(Exchange *exchange, ExchangeTake *take, void *user) {
    exchange->deferred.take = take;
    exchange->deferred.user = user;
    exchange_wake(exchange);
}

/* Whether the request goes on to its reply. That can be sent only before or after the body, and a client
 * that has not asked whether to send one might miss an early reply. */
static bool advance_deferred(Exchange *exchange, const char *data, size_t *length) {
    ExchangeTake *take = exchange->response ? NULL : exchange->deferred.take;
    if (!exchange->deferred.has_begun) {
        exchange->deferred.has_begun = take || (exchange->response && !exchange_header(exchange, "Expect"));
        return !exchange->deferred.has_begun;
    }
    if (!*length) {
        if (take)
            MOVE(exchange->deferred.take)(NULL, 0, exchange->deferred.user);
        return true;
    }
    if (exchange->response)
        *length = 0;
    else if (take)
        *length -= take(data, *length, exchange->deferred.user);
    return *length;
}

/* libmicrohttpd sends no reply in the middle of a body, and this one may have no end. The rest is read and
 * dropped, for a client that looks for a reply only once it has sent everything. */
static void refuse_mid_body(Exchange *exchange) {
    AUTO(Error) err = body_too_large(exchange->server);
    AUTO_BUF body = http_error_body(err);
    AUTO_BUF reply = {0};
    buf_printf(&reply,
               "HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: application/json\r\n"
               "Content-Length: %zu\r\n\r\n%s",
               body.length, body.data);
    struct MHD_Connection *connection = exchange->connection;
    if (exchange->server->tls)
        gnutls_record_send(
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session, reply.data,
            reply.length);
    else
        send(connection_socket(connection), reply.data, reply.length, MSG_DONTWAIT);
    exchange->too_large = true;
}

/* Memory is held for what has arrived, not for what was declared, so that a slow sender holds little. */
static void collect(Exchange *exchange, const char *data, size_t length) {
    exchange->received += length;
    if (!exchange->too_large && exchange->received > exchange->server->body_limit)
        refuse_mid_body(exchange);
    if (!exchange->too_large && !exchange->refusal)
        exchange->refusal = exchange_hold_memory(exchange, PARSE_COPIES * exchange->received);
    if (exchange->too_large || exchange->refusal) {
        buf_clear(&exchange->body);
        memory_hold(&exchange->held_bytes, 0);
        return;
    }
    buf_add(&exchange->body, data, length);
    unauthenticated_count_bytes(unauthenticated_of(exchange->connection), length,
                                UNAUTHENTICATED_FULL_BODIES * exchange->server->body_limit);
}

static enum MHD_Result request_advanced(void *user, struct MHD_Connection *connection, const char *path,
                                        const char *method, const char *version, const char *data,
                                        size_t *length, void **state) {
    Exchange *exchange = *state;
    if (exchange->server->stopping && !exchange->response)
        return MHD_NO;
    if (!exchange->admitted) {
        exchange->path = path;
        exchange->method = method;
        admit(exchange);
        if (!exchange->response && !exchange->deferred.is_on)
            return MHD_YES;
        if (!exchange->response) {
            exchange->server->service->handle(exchange);
            if (!advance_deferred(exchange, data, length))
                return MHD_YES;
        }
    } else if (exchange->deferred.is_on) {
        if (!advance_deferred(exchange, data, length))
            return MHD_YES;
    } else if (*length) {
        collect(exchange, data, *length);
        *length = 0;
        return MHD_YES;
    } else if (exchange->too_large) {
        return MHD_NO;
    } else if (!exchange->handled) {
        exchange->handled = true;
        if (exchange->refusal)
            exchange_reply_error(exchange, MOVE(exchange->refusal));
        else
            exchange->server->service->handle(exchange);
    }
    if (exchange->response)
        return MHD_queue_response(connection, (unsigned)exchange->status, exchange->response);
    if (exchange->stream.broken)
        return MHD_NO;
    exchange_suspend(exchange);
    return MHD_YES;
}

static void exchange_clear(void *self) {
    Exchange *exchange = self;
    exchange->server->service->release(exchange->state);
    free(exchange->target);
    error_free(exchange->refusal);
    memory_hold(&exchange->held_bytes, 0);
    buf_clear(&exchange->body);
    buf_clear(&exchange->stream.pending);
    json_decref(exchange->headers);
}

static Exchange *exchange_new(HttpServer *server, struct MHD_Connection *connection, const char *target,
                              Op *parent, void *user) {
    Exchange *exchange = op_new(&server->exchange_type, (Then){.parent = parent});
    exchange->server = server;
    exchange->user = user;
    exchange->connection = connection;
    exchange->target = xstrdup(target);
    LIST_INSERT_HEAD(&server->exchanges, exchange, link);
    return exchange;
}

static void *request_began(void *self, const char *target, struct MHD_Connection *connection) {
    if (self == &listening) {
        connection_set_idle(connection_of(connection), false);
        return exchange_new(self, connection, target, NULL, listening.user);
    }
    AdoptedConnection *adopted = connection_of(connection);
    return adopted->exchange = exchange_new(self, connection, target, &adopted->op, adopted->user);
}

static void request_ended(void *self, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode why) {
    Exchange *exchange = MOVE(*state);
    if (!exchange)
        return;
    if (self == &listening) {
        unauthenticated_end_request(unauthenticated_of(connection));
        connection_set_idle(connection_of(connection), true);
    } else {
        AdoptedConnection *adopted = connection_of(connection);
        adopted->exchange = NULL;
    }
    exchange->connection = NULL;
    exchange->suspended = false;
    LIST_REMOVE(exchange, link);
    watch_clear(&exchange->hangup);
    timer_clear(&exchange->stream.heartbeat);
    if (exchange->response)
        MHD_destroy_response(exchange->response);
    op_finish(&exchange->op, NULL, NULL);
}

static void connection_changed(void *self, struct MHD_Connection *connection, void **client,
                               enum MHD_ConnectionNotificationCode change) {
    HttpServer *server = self;
    bool has_started = change == MHD_CONNECTION_NOTIFY_STARTED;
    if (server->tls && has_started)
        handshakes_add(&server->handshakes, server, connection, IDLE_TIMEOUT_S * UINT64_C(1000));
    else
        handshakes_remove(&server->handshakes, connection);
    if (server == &listening && has_started)
        *client = connection_new(connection_socket(connection));
    else if (server == &listening)
        connection_free(*client);
    else if (has_started)
        adopted_connection_opened(*client = server->arriving, connection);
    else
        adopted_connection_closed(*client);
}

static Error *start(HttpServer *server, const HttpService *service, unsigned max_connections,
                    size_t connection_memory) {
    server->stopping = false;
    server->service = service;
    server->exchange_type = (OpType){.size = sizeof(Exchange) + service->state_size, .clear = exchange_clear};
    struct MHD_OptionItem tls[] = {
        {server->tls ? MHD_OPTION_HTTPS_CERT_CALLBACK : MHD_OPTION_END, 0,
         server == &listening ? tls_identity_choose : tls_identity_refuse},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
                     (server->tls ? MHD_USE_TLS : MHD_USE_TURBO);
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, request_advanced, NULL,             //
                                      MHD_OPTION_URI_LOG_CALLBACK, request_began, server,       //
                                      MHD_OPTION_NOTIFY_CONNECTION, connection_changed, server, //
                                      MHD_OPTION_NOTIFY_COMPLETED, request_ended, server,       //
                                      MHD_OPTION_CONNECTION_LIMIT, max_connections,             //
                                      MHD_OPTION_CONNECTION_MEMORY_LIMIT, connection_memory,    //
                                      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_TIMEOUT_S,  //
                                      MHD_OPTION_ARRAY, tls,                                    //
                                      MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, MHD_OPTION_END);
    if (!server->daemon)
        return error_errno("start the HTTP server");
    watch_set(&server->watch, MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd,
              EPOLLIN, sockets_ready, server);
    return NULL;
}

static void stop(HttpServer *server) {
    server->stopping = true;
    Exchange *exchange;
    LIST_FOREACH(exchange, &server->exchanges, link)
        exchange_abort(exchange); /* stopping with a suspended connection aborts */
    handshakes_resume(&server->handshakes);
    MHD_run(server->daemon);
    watch_clear(&server->watch);
    timer_clear(&server->timer);
    MHD_stop_daemon(MOVE(server->daemon));
    soon_clear(&server->soon);
}

void http_server_add(HttpServer *server, int fd, AdoptedConnection *adopted) {
    struct sockaddr_in unused = {.sin_family = AF_INET};
    server->arriving = adopted;
    MHD_add_connection(server->daemon, fd, (struct sockaddr *)&unused,
                       sizeof unused); /* closes it on failure */
    server->arriving = NULL;
    http_server_wake(server);
}

Error *http_server_new(const HttpService *service, bool is_tls, HttpServer **out) {
    HttpServer *server = xalloc(sizeof *server);
    server->tls = is_tls;
    Error *err = start(server, service, descriptors_raise_limit(), ADOPTED_CONNECTION_MEMORY);
    if (err)
        free(server);
    else
        *out = server;
    return err;
}

void http_server_free(HttpServer *server) {
    if (server)
        stop(server);
    free(server);
}

Error *http_use_tls(const json_t *tls) {
    listening.tls = true;
    return tls_identity_load(tls);
}

bool http_serves_tls(void) {
    return listening.tls;
}

Error *http_serve(int fd, const HttpService *service, void *user) {
    listening.user = user;
    unsigned descriptors = descriptors_raise_limit();
    Error *err = start(&listening, service, descriptors, CONNECTION_MEMORY);
    if (!err)
        connections_listen(fd, &listening, descriptors);
    return err;
}

void http_set_body_limit(size_t bytes) {
    listening.body_limit = bytes;
}

void http_serve_stop(void) {
    if (!listening.daemon)
        return;
    connections_stop();
    stop(&listening);
}
