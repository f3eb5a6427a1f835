#include "agentd/api/invocation.h"

#include "agentd/run/registry.h"

enum { MAX_ID_BYTES = 256, TRACEPARENT_LENGTH = 55, SPAN_DIGITS = 16 };

static Error *check_type(const json_t *body, const char *key, bool fits, const char *what) {
    return !jget(body, key) || fits ? NULL : error_new(ERR_INVALID, "\"%s\" must be %s", key, what);
}

static Error *check_id(const json_t *body, const char *key) {
    const char *id = jstr(body, key);
    return check_type(body, key,
                      id && strlen(id) == json_string_length(jget(body, key)) && strlen(id) <= MAX_ID_BYTES,
                      "text of at most 256 bytes");
}

static Error *check_flag(const json_t *body, const char *key) {
    return check_type(body, key, json_is_boolean(jget(body, key)), "true or false");
}

static Error *check_history(const json_t *body) {
    bool fits = json_is_array(jget(body, "history"));
    EACH_ITEM(jget(body, "history"), message)
        fits = fits && json_object_size(message) == 2 && jstr(message, "text") &&
               (jstr_is(message, "role", "user") || (message_index && jstr_is(message, "role", "assistant")));
    return check_type(body, "history", fits,
                      "a list of {role: \"user\" or \"assistant\", text} that starts with the user");
}

static Error *check_body(const json_t *body) {
    if (text_is_blank(jstr(body, "message")))
        return error_new(ERR_INVALID, "the body needs a \"message\", as text that is not empty");
    double timeout_s = jnum(body, "timeout_s");
    return check_id(body, "thread_id")
               ?: check_id(body, "parent_trace_id")
               ?: check_history(body) ?: check_flag(body, "yolo")
               ?: check_flag(body, "detach")
               ?: check_type(body, "timeout_s", timeout_s > 0 && timeout_s < 1e11, "a number of seconds above 0");
}

static json_t *message_with_context(const json_t *body) {
    json_t *message = jget(body, "message"), *context = jget(body, "context");
    if (!context || (json_is_object(context) && !json_object_size(context)))
        return json_incref(message);
    AUTO_BUF text = {0};
    buf_add(&text, json_string_value(message), json_string_length(message));
    buf_puts(&text, "\n\nContext:\n");
    if (json_is_string(context))
        buf_add(&text, json_string_value(context), json_string_length(context));
    else
        buf_json(&text, context);
    return json_textn(text.data, text.length);
}

static json_t *trace_of_traceparent(const char *header) {
    Id trace = {{0}};
    if (header && strlen(header) >= TRACEPARENT_LENGTH && header[2] == '-' && !text_after(header, "ff"))
        memcpy(trace.text, header + 3, sizeof trace.text - 1);
    return id_is_valid(trace.text) && trace.text[strspn(trace.text, "0")] ? json_string(trace.text) : NULL;
}

static json_t *span_of_traceparent(const char *header) {
    const char *span = header + strlen("00-") + sizeof(Id);
    bool is_valid = span[-1] == '-' && strspn(span, "0123456789abcdef") == SPAN_DIGITS;
    return is_valid && strspn(span, "0") < SPAN_DIGITS ? json_stringn(span, SPAN_DIGITS) : NULL;
}

static void copy_unless_empty(json_t *to, const json_t *from, const char *key) {
    if (json_string_length(jget(from, key)))
        jset(to, key, json_incref(jget(from, key)));
}

/* Only a peer may say where in a tree a run stands, and what it inherits. */
static void add_place_in_tree(json_t *accepted, const json_t *body) {
    const json_t *tree = jget(body, "tree");
    copy_unless_empty(accepted, tree, "root_trace_id");
    copy_unless_empty(accepted, tree, "scope");
    jset(accepted, "chain", json_incref(jget(tree, "chain")));
    if (text_is(text_after(jstr(accepted, "caller"), "peer:"), agent_temporary()->name)) {
        jset(accepted, "helper", json_incref(jget(tree, "helper")));
        copy_unless_empty(accepted, jget(tree, "helper"), "workdir");
    }
    jset(accepted, "limits", json_incref(jget(tree, "limits")));
    jset(accepted, "conversation", json_incref(jget(body, "conversation")));
}

typedef struct {
    Op op;
    Request *request;
    json_t *body;
    char *key;
    bool key_is_trace_id; /* a parent names its child, so that it can cancel one that it never heard from */
    Run *run, **out;
} Invocation;

static Id digest_of(const json_t *body) {
    AUTO(char) text = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS | json_exact_reals(body));
    return id_hash_text(text);
}

static json_t *first_record(const Invocation *invocation) {
    const Request *request = invocation->request;
    const json_t *body = invocation->body;
    json_t *accepted = json_object();
    jset(accepted, "caller", json_text(request->caller.name));
    jset(accepted, "message", message_with_context(body));
    jset(accepted, "history", json_incref(jget(body, "history")));
    copy_unless_empty(accepted, body, "thread_id");
    copy_unless_empty(accepted, body, "parent_trace_id");
    jset(accepted, "yolo", jbool(body, "yolo") ? json_true() : NULL);
    if (jget(body, "timeout_s"))
        jset(accepted, "limits",
             json_pack("{s:I}", "timeout_ms", (json_int_t)MAX(jnum(body, "timeout_s") * 1000, 1)));
    if (request->caller.kind == ALLOW_PEER)
        add_place_in_tree(accepted, body);
    const char *traceparent = jstr(body, "traceparent") ?: exchange_header(request->exchange, "traceparent");
    AUTO(json_t) trace = trace_of_traceparent(traceparent);
    if (trace && !jget(accepted, "root_trace_id"))
        jset(accepted, "outer_span", span_of_traceparent(traceparent));
    if (!json_equal(trace, jget(accepted, "root_trace_id")))
        jset(accepted, "outer_trace", MOVE(trace));
    if (invocation->key) {
        jset(accepted, invocation->key_is_trace_id ? "trace_id" : "key", json_text(invocation->key));
        jset(accepted, "digest", json_string_nocheck(digest_of(body).text));
    }
    return accepted;
}

static Error *accept_new(Invocation *invocation) {
    if (!text_is_blank(exchange_header(invocation->request->exchange, "Last-Event-ID")))
        return error_new(ERR_NOT_FOUND,
                         "the run that Last-Event-ID belongs to is not in this agent's journal");
    /* A parent that has hung up either posts again, or has sent a cancel that may have found no run. */
    if (invocation->key_is_trace_id && exchange_has_hung_up(invocation->request->exchange))
        return error_new(ERR_CANCELLED, "its parent has gone");
    Run *run = NULL;
    Error *err = registry_accept(first_record(invocation), &run);
    if (!err)
        invocation->run = run_keep(run);
    return err;
}

static Error *rejoin(Invocation *invocation) {
    const Request *request = invocation->request;
    const json_t *accepted = invocation->run->state.accepted;
    if (!jstr_is(accepted, "caller", request->caller.name) ||
        !jstr_is(accepted, "digest", digest_of(invocation->body).text))
        return error_code(error_new(ERR_CONFLICT, "this Idempotency-Key was used with another body"),
                          "idempotency_mismatch");
    if (request->caller.kind == ALLOW_PEER)
        registry_parent_returned(invocation->run);
    return NULL;
}

static void key_looked_up(Error *err, json_t *nothing, void *user) {
    Invocation *invocation = user;
    if (!err && !op_stopped(&invocation->op)) {
        /* A twin of this request may have been accepted while the journal was read. */
        Run *twin = !invocation->key || invocation->run ? NULL
                    : invocation->key_is_trace_id
                        ? map_get(registry_live_runs(invocation->request->agent), invocation->key)
                        : registry_live_by_key(invocation->request->agent, invocation->request->caller.name,
                                               invocation->key);
        if (twin)
            invocation->run = run_keep(twin);
        err = invocation->run ? rejoin(invocation) : accept_new(invocation);
    }
    if (!err)
        *invocation->out = MOVE(invocation->run);
    op_finish(&invocation->op, err, NULL);
}

static void invocation_clear(void *self) {
    Invocation *invocation = self;
    run_release(invocation->run);
    json_decref(invocation->body);
    free(invocation->key);
}

static Error *check_key(const char *key) {
    for (const char *at = key; at && *at; at++)
        if (*at < ' ' || *at > '~' || at - key >= MAX_ID_BYTES)
            return error_new(ERR_INVALID, "Idempotency-Key must be at most %d printable ASCII characters",
                             MAX_ID_BYTES);
    return NULL;
}

static Error *check_caller(const Caller *caller, const json_t *body) {
    if (caller->kind == ALLOW_PEER || caller->is_admin)
        return NULL;
    if (jbool(body, "yolo"))
        return error_remedy(error_new(ERR_FORBIDDEN, "yolo is for administrators"),
                            "leave it out, and answer the run's questions");
    return caller_check_agent(caller, agent_temporary()->name);
}

Op *invocation_start(Request *request, const json_t *body, const char *key, Run **out, Then then) {
    static const OpType type = {.size = sizeof(Invocation), .clear = invocation_clear};
    Invocation *invocation = op_new(&type, then);
    invocation->request = request;
    invocation->body = json_share(body);
    invocation->out = out;
    invocation->key = text_is_blank(key) ? NULL : xstrdup(key);
    invocation->key_is_trace_id = request->caller.kind == ALLOW_PEER && id_is_valid(key);
    Error *err = check_body(body) ?: check_key(key) ?: check_caller(&request->caller, body);
    if (err || !invocation->key)
        key_looked_up(err, NULL, invocation);
    else if (invocation->key_is_trace_id)
        registry_find_start(request->agent, key, &invocation->run, THEN(invocation, key_looked_up));
    else
        registry_find_by_key_start(request->agent, request->caller.name, key, &invocation->run,
                                   THEN(invocation, key_looked_up));
    return &invocation->op;
}
