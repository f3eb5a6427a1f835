/* One tool call. Invariants:
 *
 * - It is sent a second time only if the server cannot have run it, or has asked for another round.
 * - It is in its toolset's `calls` exactly while a request is in flight.
 * - Its time limit stands still while a person is asked, and while the server starts.
 * - A server's question reaches a person only if it can belong to no other run.
 */
#include "agentd/run/run.h"
#include "agentd/tools/mcp/session.h"
#include "lib/base/id.h"
#include "lib/base/log.h"

enum {
    PROGRESS_CEILING = 10, /* progress stretches the time limit to at most this many times its length */
    PROGRESS_LOG_MS = 1000,
    MAX_ROUNDS = 100,
    ROUND_PAUSE_MS = 250,
    NEW_LIST_WAIT_MS = 5000,
};

typedef struct McpCall {
    Op op;
    const ToolCall *call;
    McpToolset *toolset;
    LIST_ENTRY(McpCall) link;
    json_t *request_id; /* while one is in flight */
    json_t *params;
    json_t *inputs;  /* that the server still wants before the next round */
    json_t *outcome; /* the final result */
    Id token;
    bool resent;
    unsigned rounds, questions;
    uint64_t limit_ms, ceiling_at_ms, logged_at_ms;
} McpCall;

static void limit_time(McpCall *call, uint64_t ms) {
    Error *why = error_new(ERR_TIMEOUT,
                           "%s did not answer within the tool_timeout of %s; the call was cancelled, but may "
                           "have had its effect",
                           call->toolset->connector.label, duration_text(call->limit_ms).text);
    op_limit(&call->op, ms, why);
}

/* No clock runs while a person is asked. */
static void restart_clock(McpCall *call) {
    call->ceiling_at_ms = clock_monotonic_ms() + PROGRESS_CEILING * call->limit_ms;
    limit_time(call, call->questions ? 0 : call->limit_ms);
}

void mcp_call_progress(McpToolset *toolset, const json_t *params) {
    McpCall *call;
    LIST_FOREACH(call, &toolset->calls, link)
        if (jstr_is(params, "progressToken", call->token.text))
            break;
    if (!call)
        return;
    uint64_t now_ms = clock_monotonic_ms();
    if (!call->questions && now_ms < call->ceiling_at_ms)
        limit_time(call, MIN(call->limit_ms, call->ceiling_at_ms - now_ms));
    if (now_ms - call->logged_at_ms < PROGRESS_LOG_MS)
        return;
    call->logged_at_ms = now_ms;
    AUTO(char) total = jget(params, "total") ? xformat(" of %g", jnum(params, "total")) : NULL;
    log_info(call->call->trace_id, "%s: %s is at %g%s %s", toolset->connector.label, call->call->tool->name,
             jnum(params, "progress"), total ?: "", jstr_or(params, "message", ""));
}

/* The older era does not say which call a question belongs to, except by the HTTP stream that it came on.
 * If calls of two runs could have asked it, nobody is asked. */
static McpCall *find_asker(McpToolset *toolset, const json_t *stream) {
    McpCall *call, *found = NULL;
    LIST_FOREACH(call, &toolset->calls, link) {
        if (op_stopped(&call->op) || (stream ? !json_equal(stream, call->request_id) : call->questions))
            continue;
        if (found && !text_is(found->call->trace_id, call->call->trace_id))
            return NULL;
        found = call;
    }
    return found;
}

typedef struct {
    McpCall *call;
    Op *reply;
} Asking;

static void count_question(McpCall *call, int change) {
    call->questions += change;
    restart_clock(call);
}

static void elicited(Error *err, json_t *answer, void *user) {
    Asking *asking = user;
    count_question(asking->call, -1);
    op_finish(asking->reply, err, answer);
    free(asking);
}

void mcp_call_elicit(McpSession *session, const json_t *request, const json_t *stream) {
    McpCall *call = find_asker(session->toolset, stream);
    if (!call) {
        log_warn(NULL, "%s asked a question that belongs to no one run, so nobody was asked",
                 session->toolset->connector.label);
        jsonrpc_reply(&session->rpc, request, NULL, json_pack("{s:s}", "action", "cancel"));
        return;
    }
    Asking *asking = xalloc(sizeof *asking);
    *asking = (Asking){call, jsonrpc_reply_start(&session->rpc, request, &call->op)};
    count_question(call, 1);
    mcp_elicit_start(call->call, jget(request, "params"), (Then){asking->reply, elicited, asking});
}

static void send_when_ready(McpCall *call);
static void gather_inputs(McpCall *call);

static void input_given(Error *err, json_t *answer, void *user) {
    McpCall *call = user;
    count_question(call, -1);
    if (err) {
        op_finish(&call->op, err, NULL);
        return;
    }
    const char *key = json_object_iter_key(json_object_iter(call->inputs));
    json_object_set_new(jget(call->params, "inputResponses"), key, answer);
    json_object_del(call->inputs, key);
    gather_inputs(call);
}

static void gather_inputs(McpCall *call) {
    const json_t *input = json_object_iter_value(json_object_iter(call->inputs));
    if (!input) {
        send_when_ready(call);
    } else if (jstr_is(input, "method", "elicitation/create")) {
        count_question(call, 1);
        mcp_elicit_start(call->call, jget(input, "params"), THEN(call, input_given));
    } else {
        op_finish(&call->op,
                  error_new(ERR_FAILED, "the tool needs %s, which is not supported",
                            jstr_or(input, "method", "an input")),
                  NULL);
    }
}

static void paused(Error *err, json_t *result, void *user) {
    if (err)
        op_forward(err, result, user);
    else
        send_when_ready(user);
}

/* The modern way to ask: the call comes back unfinished, and goes on when it is sent with the answers. */
static void begin_round(McpCall *call, const json_t *result) {
    json_object_del(call->params, "inputResponses");
    json_object_del(call->params, "requestState");
    json_object_set(call->params, "requestState", jget(result, "requestState"));
    json_decref(call->inputs);
    call->inputs = json_copy(jget(result, "inputRequests"));
    call->resent = false;
    if (++call->rounds > MAX_ROUNDS) {
        op_finish(&call->op,
                  error_new(ERR_FAILED, "the tool was still unfinished after %d rounds", MAX_ROUNDS), NULL);
    } else if (json_object_size(call->inputs)) {
        json_object_set_new(call->params, "inputResponses", json_object());
        gather_inputs(call);
    } else if (jget(result, "requestState")) {
        op_sleep(ROUND_PAUSE_MS, THEN(call, paused));
    } else {
        op_finish(&call->op, error_new(ERR_FAILED, "the tool needs input, and did not say what"), NULL);
    }
}

static void conclude(Error *err, json_t *result, void *user) {
    McpCall *call = user;
    error_free(err);
    json_t *text = NULL;
    err = mcp_result_text(call->outcome, &text);
    op_finish(&call->op, err, text);
}

static Error *explain(const McpCall *call, Error *err) {
    bool refused = jsonrpc_error_number(err) || text_is(err->code, "unreachable") ||
                   error_is(err, ERR_UNAUTHENTICATED) || error_is(err, ERR_FORBIDDEN) ||
                   error_is(err, ERR_BUSY);
    err = error_wrap(err, "%s", call->toolset->connector.label);
    return refused ? err : error_wrap(err, "the call may or may not have run, and was not repeated");
}

static void answered(Error *err, json_t *result, void *user) {
    McpCall *call = user;
    AUTO(json_t) outcome = result;
    Connector *connector = &call->toolset->connector;
    json_decref(MOVE(call->request_id));
    LIST_REMOVE(call, link);
    if (err && text_is(err->code, "unreachable") && !call->resent) {
        error_free(err);
        call->resent = true;
        send_when_ready(call);
    } else if (err) {
        op_finish(&call->op, explain(call, err), NULL);
    } else if (jstr_is(outcome, "resultType", "input_required")) {
        begin_round(call, outcome);
    } else {
        const McpSession *session = connector_connection(connector);
        call->outcome = MOVE(outcome);
        limit_time(call, 0);
        if (session && session->listing) /* the model's next turn should see what this call changed */
            op_limit(connector_wait_start(connector, THEN(call, conclude)), NEW_LIST_WAIT_MS,
                     error_new(ERR_TIMEOUT, "late"));
        else
            conclude(NULL, NULL, call);
    }
}

static void became_ready(Error *err, json_t *result, void *user) {
    McpCall *call = user;
    McpSession *session = connector_connection(&call->toolset->connector);
    if (err || op_stopped(&call->op)) {
        op_finish(&call->op, err ?: error_new(ERR_CANCELLED, "cancelled"), NULL);
    } else if (!session || !session->open) {
        send_when_ready(call);
    } else {
        mcp_request_start(session, "tools/call", json_copy(call->params), call->call->tool->details,
                          THEN(call, answered));
        call->request_id = json_integer(session->rpc.last_id);
        LIST_INSERT_HEAD(&call->toolset->calls, call, link);
        restart_clock(call);
    }
}

static void send_when_ready(McpCall *call) {
    limit_time(call, 0); /* a start has its own limit */
    connector_wait_start(&call->toolset->connector, THEN(call, became_ready));
}

static void call_clear(void *self) {
    McpCall *call = self;
    json_decref(call->params);
    json_decref(call->inputs);
    json_decref(call->outcome);
}

Op *mcp_call_start(const ToolCall *tool_call, Then then) {
    static const OpType type = {.size = sizeof(McpCall), .clear = call_clear};
    McpCall *call = op_new(&type, then);
    call->call = tool_call;
    call->toolset = (McpToolset *)tool_call->toolset;
    call->limit_ms = tool_timeout_ms(tool_call);
    call->token = id_hash_text(tool_call->id);
    json_t *traceparent = run_traceparent(tool_call->run);
    call->params = json_pack("{s:O, s:O, s:{s:s, s:o}}", "name",
                             jget(tool_call->tool->details, "remote_name"), "arguments", tool_call->arguments,
                             "_meta", "progressToken", call->token.text, "traceparent", traceparent);
    send_when_ready(call);
    return &call->op;
}
