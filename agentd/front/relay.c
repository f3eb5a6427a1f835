#include "agentd/front/relay.h"

#include "agentd/front/members.h"

enum { HIGH_WATER_BYTES = 256 * 1024 };

typedef struct {
    Op op;
    Request *request;
    char *agent;
    Op *transfer;
    Buf pending;
    bool is_streaming, is_paused, is_complete;
} Relay;

static void relay_clear(void *self) {
    Relay *relay = self;
    buf_clear(&relay->pending);
    free(relay->agent);
}

static bool pull(Buf *out, void *user) {
    Relay *relay = user;
    if (relay->is_paused && !relay->pending.length && relay->transfer) {
        relay->is_paused = false;
        http_pause(relay->transfer, false);
    }
    buf_add(out, relay->pending.data, relay->pending.length);
    buf_resize(&relay->pending, 0);
    return !relay->is_complete;
}

static const char *content_type_of(const json_t *response) {
    return jstr_or(jget(response, "headers"), "content-type", "application/json");
}

static Error *head_arrived(const json_t *response, void *user) {
    Relay *relay = user;
    relay->is_streaming = jint(response, "status") / 100 == 2;
    if (relay->is_streaming)
        exchange_stream(relay->request->exchange, (int)jint(response, "status"), content_type_of(response),
                        pull, relay);
    return NULL;
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    Relay *relay = user;
    buf_add(&relay->pending, data, length);
    if (relay->pending.length > HIGH_WATER_BYTES && !relay->is_paused) {
        relay->is_paused = true;
        http_pause(relay->transfer, true);
    }
    exchange_wake(relay->request->exchange);
    return NULL;
}

static void pass_refusal_back(Exchange *exchange, const json_t *response) {
    static const char *const headers[] = {"retry-after", "allow"};
    for (size_t i = 0; i < COUNT(headers); i++)
        if (jstr(jget(response, "headers"), headers[i]))
            exchange_add_header(exchange, headers[i], jstr(jget(response, "headers"), headers[i]));
    Buf body = {0};
    buf_add(&body, jstr(response, "body"), json_string_length(jget(response, "body")));
    exchange_reply(exchange, (int)jint(response, "status"), content_type_of(response), &body);
}

/* A relay that has replied ends with its exchange, which may pull from it until then. */
static void transfer_ended(Error *err, json_t *response, void *user) {
    Relay *relay = user;
    Exchange *exchange = relay->request->exchange;
    relay->transfer = NULL;
    relay->is_complete = !err;
    if (relay->is_streaming && err)
        exchange_abort(exchange);
    else if (relay->is_streaming)
        exchange_wake(exchange);
    else if (!err)
        pass_refusal_back(exchange, response);
    else
        op_finish(&relay->op,
                  error_remedy(error_wrap(MOVE(err), "reach agent %s", relay->agent), "swarmctl status"),
                  NULL);
    error_free(err);
    json_decref(response);
}

static json_t *headers_to_pass(const Request *request) {
    static const char *const names[] = {"Accept",        "Content-Type",     "Idempotency-Key",
                                        "Last-Event-ID", "traceparent",      "MCP-Protocol-Version",
                                        "Mcp-Method",    "Mcp-Name",         "Mcp-Session-Id",
                                        "A2A-Version",   "X-Forwarded-Proto"};
    json_t *headers = caller_relay_headers(&request->caller);
    for (size_t i = 0; i < COUNT(names); i++)
        jset(headers, names[i], json_text(exchange_header(request->exchange, names[i])));
    jset(headers, "X-Forwarded-Host",
         json_text(exchange_header(request->exchange, "X-Forwarded-Host")
                       ?: exchange_header(request->exchange, "Host")));
    /* libcurl sends a request again if a reused connection dies unanswered; that must not start a second run.
     */
    if (text_is_blank(jstr(headers, "Idempotency-Key")))
        jset(headers, "Idempotency-Key", json_string(id_new().text));
    return headers;
}

static void send_on(Relay *relay, const char *agent, const char *target) {
    Exchange *exchange = relay->request->exchange;
    const json_t *member = jget(members(), agent);
    if (!member) {
        op_finish(&relay->op, members_unknown(&relay->request->caller, agent), NULL);
        return;
    }
    AUTO(json_t) headers = headers_to_pass(relay->request);
    HttpRequest request = {.method = exchange_method(exchange),
                           .url = target,
                           .headers = headers,
                           .body = exchange_body(exchange)->length ? exchange_body(exchange) : NULL,
                           .on_head = head_arrived,
                           .on_data = data_arrived};
    AUTO(char) url = member_address(member, &request);
    relay->agent = xstrdup(agent);
    relay->transfer = http_start(&request, THEN(relay, transfer_ended));
}

Op *relay_start(Request *request, const char *agent, Then then) {
    static const OpType type = {.size = sizeof(Relay), .clear = relay_clear};
    Relay *relay = op_new(&type, then);
    relay->request = request;
    const char *target = exchange_target(request->exchange), *rest = text_after(target, "/agents/");
    send_on(relay, agent, rest ? rest + strcspn(rest, "/") : *target == '/' ? target : "/");
    return &relay->op;
}
