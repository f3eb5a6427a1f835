/* Invariants:
 *
 * - The configured headers and the access token go only to the configured origin. A redirect or an SSE
 *   endpoint elsewhere is not followed.
 * - A request that the server may have run is never sent again from here. A broken stream is resumed by its
 *   last event's id, and a tool that writes gets a connection of its own, on which libcurl does not retry.
 * - The error code "unreachable" means that the server cannot have run the request. call.c relies on that.
 * - No message overtakes the handshake: while `holding`, they wait in order.
 */
#include "agentd/tools/mcp/http.h"

#include "agentd/tools/web/web.h"
#include "lib/base/backoff.h"
#include "lib/base/json_mend.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"

enum { LINGER_MS = 1000, RESUME_TRIES = 3, NOTICE_LIMIT_MS = 30000, LEAVE_LIMIT_MS = 600 };

typedef struct {
    Op op;
    McpSession *session;
    char *url, *session_id;
    bool sse;       /* HTTP+SSE: every message to us comes on one stream */
    char *endpoint; /* where that stream told us to post */
    Error *refusal; /* of streamable HTTP, if that is why we try HTTP+SSE */
    bool holding;   /* messages wait in `held`, as nothing may overtake the handshake */
    json_t *held;
    LIST_HEAD(, Exchange) exchanges;
} Http;

/* A message and all that comes back for it; or, without a message, a stream that we only listen to. */
typedef struct Exchange {
    Op op;
    Http *http;
    LIST_ENTRY(Exchange) link;
    json_t *message, *tool;
    const json_t *id; /* if it is a request */
    char *session_id, *last_event;
    McpAttempts attempts;
    bool redirected;
    unsigned resumes;
} Exchange;

static Exchange *exchange_new(Http *http, const json_t *message, const json_t *tool, Then then);
static void transmit(Exchange *exchange);

static void replace(char **slot, const char *text) {
    free(*slot);
    *slot = xstrdup(text);
}

static McpAccess *access_of(const Http *http) {
    return &http->session->toolset->access;
}

static bool is_initialize(const Exchange *exchange) {
    return jstr_is(exchange->message, "method", "initialize");
}

static bool awaits_answer(const Exchange *exchange) {
    return exchange->id && jsonrpc_is_pending(&exchange->http->session->rpc, exchange->id);
}

/* NULL unless `reference` stays on the server of `base`: our headers hold its keys. */
static char *resolve_same_origin(const char *base, const char *reference) {
    AUTO(char) resolved = web_resolve(base, reference);
    return resolved && url_same_origin(base, resolved) ? MOVE(resolved) : NULL;
}

static void release_held(Http *http) {
    AUTO(json_t) held = http->held;
    http->held = json_array();
    http->holding = false;
    EACH_ITEM(held, item)
        mcp_http_send(&http->op, jget(item, "message"), jget(item, "tool"));
}

static Error *endpoint_arrived(Http *http, const char *reference) {
    if (http->endpoint)
        return NULL;
    error_free(MOVE(http->refusal));
    if (!(http->endpoint = resolve_same_origin(http->url, reference)))
        return error_new(ERR_FAILED, "named an endpoint on another server, which must not get its headers");
    release_held(http);
    return NULL;
}

static Error *deliver(Exchange *exchange, const char *text, size_t length) {
    AUTO(json_t) message = NULL;
    Error *err = json_parse_reply(text, length, &message);
    if (!err)
        jsonrpc_receive(&exchange->http->session->rpc, message, exchange->id);
    return err;
}

static Error *event_arrived(const SseEvent *event, void *user) {
    Exchange *exchange = user;
    exchange->resumes = 0;
    if (*event->id)
        replace(&exchange->last_event, event->id);
    if (exchange->http->sse && text_is(event->name, "endpoint"))
        return endpoint_arrived(exchange->http, event->data);
    if (!event->length || (*event->name && !text_is(event->name, "message")))
        return NULL;
    Error *err = deliver(exchange, event->data, event->length);
    if (exchange->id &&
        !awaits_answer(exchange)) /* a stream that ends by itself leaves a connection to reuse */
        op_limit(&exchange->op, LINGER_MS, error_new(ERR_CANCELLED, "answered"));
    return err;
}

static Error *head_arrived(const json_t *response, void *user) {
    Exchange *exchange = user;
    Http *http = exchange->http;
    if (jint(response, "status") != 200)
        return NULL;
    if (*exchange->attempts.token.text)
        mcp_session_admitted(http->session);
    if (is_initialize(exchange)) {
        replace(&http->session_id, jstr(jget(response, "headers"), "mcp-session-id"));
        replace(&exchange->session_id, http->session_id);
    } else if (!exchange->message && !http->sse) {
        mcp_session_relist(http->session); /* what changed before now was not announced */
    }
    return NULL;
}

static void resume(Error *err, json_t *result, void *user) {
    if (err)
        op_forward(err, result, user);
    else
        transmit(user);
}

/* In the older era a stream that broke can be taken up again, which does not repeat the request. */
static bool try_resume(Exchange *exchange) {
    static const Backoff backoff = {.first_ms = 500, .longest_ms = 2000};
    if (!exchange->last_event || exchange->http->session->modern || op_stopped(&exchange->op) ||
        !awaits_answer(exchange) || exchange->resumes++ >= RESUME_TRIES)
        return false;
    op_sleep(backoff_ms(&backoff, exchange->resumes - 1), THEN(exchange, resume));
    return true;
}

static bool try_redirect(Exchange *exchange, const json_t *response) {
    int64_t status = jint(response, "status");
    const char *location = jstr(jget(response, "headers"), "location");
    if ((status != 307 && status != 308) || !location || exchange->redirected || exchange->http->endpoint)
        return false;
    AUTO(char) url = resolve_same_origin(exchange->http->url, location);
    if (!url)
        return false;
    replace(&exchange->http->url, url);
    exchange->redirected = true;
    transmit(exchange);
    return true;
}

static void sse_ended(Error *err, json_t *result, void *user) {
    Http *http = user;
    AUTO(Error) why = err ?: error_new(ERR_UNAVAILABLE, "closed its event stream");
    op_finish(&http->op, error_copy(http->refusal ?: why), NULL);
}

static void open_sse(Http *http) {
    http->sse = http->holding = true;
    transmit(exchange_new(http, NULL, NULL, THEN(http, sse_ended)));
}

static Error *status_error(const json_t *response) {
    const json_t *text = jget(response, "body");
    AUTO(json_t) body = NULL;
    error_free(json_parse_reply(json_string_value(text), json_string_length(text), &body));
    int64_t status = jint(response, "status");
    if (status == 401 || status == 403)
        return http_error(response);
    return jint(jget(body, "error"), "code") ? jsonrpc_error(jget(body, "error")) : http_error(response);
}

/* Takes `err`, the reply's own. */
static void refused(Exchange *exchange, int64_t status, Error *err) {
    Http *http = exchange->http;
    bool wrong_transport = status == 400 || status == 404 || status == 405;
    /* The protocol says 404; servers made from the SDKs' examples say 400. */
    bool forgotten =
        exchange->session_id && (status == 404 || (status == 400 && strcasestr(err->message, "session")));
    /* Before the first retry, a 404 only means that there is no stream. */
    bool has_listened = http->session->listen_retries.failures;
    if (is_initialize(exchange) && wrong_transport && !http->sse && !jsonrpc_error_number(err)) {
        http->refusal = MOVE(err);
        open_sse(http);
        mcp_http_send(&http->op, exchange->message, NULL);
    } else if (!exchange->message && !http->sse && !(forgotten && has_listened)) {
        if (status == 501 || (status < 500 && status != 409 && status != 429))
            err->kind = ERR_METHOD;
    } else if (forgotten) {
        err = error_code(err, exchange->last_event ? "lost" : "unreachable");
        if (text_is(exchange->session_id, http->session_id))
            mcp_session_lost(http->session);
    }
    op_finish(&exchange->op, err, NULL);
}

static void send_now(Error *err, json_t *result, void *user);

static void token_renewed(Error *err, json_t *result, void *user) {
    Exchange *exchange = user;
    if (err && text_is(err->code, LOGIN_NEEDED))
        mcp_session_needs_login(exchange->http->session, err);
    if (err && exchange->id &&
        exchange->last_event) { /* what was refused is the rest of a request that ran */
        err = error_code(err, "lost");
        err->kind = ERR_FAILED;
    }
    send_now(err, result, user);
}

static void reply_ended(Error *err, json_t *result, void *user) {
    Exchange *exchange = user;
    AUTO(json_t) response = result;
    const json_t *body = jget(response, "body");
    int64_t status = jint(response, "status");
    if (op_stopped(&exchange->op) || (response && try_redirect(exchange, response))) {
        error_free(err);
        return;
    }
    if (mcp_access_is_refusal(access_of(exchange->http), response)) {
        mcp_access_renew_start(access_of(exchange->http), &exchange->attempts, response,
                               THEN(exchange, token_renewed));
        return;
    }
    if (response && status / 100 != 2) {
        refused(exchange, status, status_error(response));
        return;
    }
    if (exchange->id && !exchange->http->sse && json_string_length(body))
        err = deliver(exchange, json_string_value(body), json_string_length(body));
    if ((!err || error_is(err, ERR_UNAVAILABLE)) && try_resume(exchange)) {
        error_free(err);
        return;
    }
    if (err && text_is(err->code, "unreachable")) {
        err = error_code(err, exchange->last_event ? "lost" : NULL);
        mcp_session_lost(exchange->http->session);
    } else if (!err && !exchange->http->sse && awaits_answer(exchange)) {
        err = error_new(ERR_UNAVAILABLE, "ended its reply without an answer");
    }
    op_finish(&exchange->op, err, NULL);
}

/* libcurl sends a request again if a reused connection dies with no reply, though it may have been run. */
static void use_own_connection(CURL *curl, void *user) {
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
}

static json_t *common_headers(const Http *http, const char *session_id) {
    const McpSession *session = http->session;
    json_t *headers =
        json_copy(connector_options(&session->toolset->connector)->remote->headers) ?: json_object();
    json_object_set_new(headers, "MCP-Protocol-Version", json_string(session->version));
    json_object_set_new(headers, "Mcp-Session-Id", json_string(session_id));
    return headers;
}

static Op *request_start(const Http *http, HttpRequest *request, Then then) {
    NetworkAccess network = mcp_access_network(access_of(http));
    request->bearer = access_of(http)->token;
    return network_http_start(&network, request, then);
}

static void send_now(Error *err, json_t *result, void *user) {
    Exchange *exchange = user;
    const Http *http = exchange->http;
    if (err || op_stopped(&exchange->op)) {
        op_forward(err ?: error_new(ERR_CANCELLED, "cancelled"), result, user);
        return;
    }
    const char *token = access_of(http)->token;
    exchange->attempts.token = token ? id_hash_text(token) : (Id){0};
    const json_t *message = exchange->last_event ? NULL : exchange->message;
    AUTO(json_t) headers = common_headers(http, exchange->session_id);
    json_object_set_new(headers, "Accept",
                        json_string(message ? "application/json, text/event-stream" : "text/event-stream"));
    json_object_set_new(headers, "Last-Event-ID", json_string(exchange->last_event));
    if (http->session->modern)
        mcp_add_mirror_headers(headers, message, exchange->tool);
    HttpRequest request = {
        .url = http->endpoint ?: http->url,
        .headers = headers,
        .json = message,
        .timeout_ms = message && !exchange->id ? NOTICE_LIMIT_MS : 0,
        .on_head = head_arrived,
        .on_event = event_arrived,
        .configure = jbool(exchange->tool, "writes") ? use_own_connection : NULL,
    };
    request_start(http, &request, THEN(exchange, reply_ended));
}

static void transmit(Exchange *exchange) {
    if (mcp_access_is_current(access_of(exchange->http)))
        send_now(NULL, NULL, exchange);
    else
        mcp_access_update_start(access_of(exchange->http), THEN(exchange, send_now));
}

static void exchange_clear(void *self) {
    Exchange *exchange = self;
    if (exchange->id && exchange->op.error)
        jsonrpc_fail(&exchange->http->session->rpc, exchange->id,
                     error_copy(op_stopped(&exchange->http->op) && exchange->http->op.error
                                    ? exchange->http->op.error
                                    : exchange->op.error));
    if (jstr_is(exchange->message, "method", "notifications/initialized"))
        release_held(exchange->http);
    LIST_REMOVE(exchange, link);
    json_decref(exchange->message);
    json_decref(exchange->tool);
    free(exchange->session_id);
    free(exchange->last_event);
}

static Exchange *exchange_new(Http *http, const json_t *message, const json_t *tool, Then then) {
    static const OpType type = {.size = sizeof(Exchange), .clear = exchange_clear};
    Exchange *exchange = op_new(&type, then);
    exchange->http = http;
    exchange->message = json_share(message);
    exchange->tool = json_share(tool);
    exchange->id = jget(message, "method") ? jget(message, "id") : NULL;
    if (is_initialize(exchange) || http->session->modern)
        replace(&http->session_id, NULL);
    exchange->session_id = xstrdup(http->session_id);
    LIST_INSERT_HEAD(&http->exchanges, exchange, link);
    return exchange;
}

void mcp_http_send(Op *op, const json_t *message, const json_t *tool) {
    Http *http = (Http *)op;
    if (http->holding) {
        json_array_append_new(http->held, json_pack("{s:O, s:O*}", "message", message, "tool", tool));
        return;
    }
    http->holding = jstr_is(message, "method", "notifications/initialized");
    transmit(exchange_new(http, message, tool, (Then){.parent = op}));
}

void mcp_http_drop(Op *op, const json_t *id) {
    Exchange *exchange;
    LIST_FOREACH(exchange, &((Http *)op)->exchanges, link)
        if (json_equal(exchange->id, id))
            op_cancel(&exchange->op);
}

Op *mcp_http_listen_start(Op *op, Then then) {
    Http *http = (Http *)op;
    if (http->sse)
        return op_return(error_new(ERR_METHOD, "the one stream is open already"), NULL, then);
    then.parent = op;
    Exchange *exchange = exchange_new(http, NULL, NULL, then);
    transmit(exchange);
    return &exchange->op;
}

Op *mcp_http_leave_start(Op *op, Then then) {
    Http *http = (Http *)op;
    if (!http->session_id)
        return op_return(NULL, NULL, then);
    AUTO(json_t) headers = common_headers(http, http->session_id);
    return request_start(
        http,
        &(HttpRequest){
            .method = "DELETE", .url = http->url, .headers = headers, .timeout_ms = LEAVE_LIMIT_MS},
        then);
}

static void http_clear(void *self) {
    Http *http = self;
    free(http->url);
    free(http->session_id);
    free(http->endpoint);
    error_free(http->refusal);
    json_decref(http->held);
}

Op *mcp_http_start(McpSession *session, Then then) {
    static const OpType type = {.size = sizeof(Http), .clear = http_clear};
    const RemoteOptions *remote = connector_options(&session->toolset->connector)->remote;
    Http *http = op_new(&type, then);
    http->session = session;
    http->url = xstrdup(remote->url);
    http->held = json_array();
    if (text_is(remote->transport_type, "sse")) {
        session->skip_probe = true;
        open_sse(http);
    }
    return &http->op;
}
