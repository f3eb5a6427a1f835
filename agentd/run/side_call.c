#include "agentd/run/side_call.h"

#include "agentd/model/failure.h"
#include "agentd/model/model.h"
#include "agentd/model/review.h"
#include "agentd/run/budget.h"
#include "agentd/run/thread.h"
#include "agentd/run/turn.h"
#include "lib/base/redact.h"

enum { EARLIER_MESSAGES = 6, EARLIER_BYTES = 1500, REQUEST_BYTES = 24000, TOOL_BYTES = 200 };

typedef struct {
    Op op;
    Run *run;
    char *purpose, *key, *system;
    json_t *model, *settings;
    ModelTurn request;
    uint64_t started_ms;
} Asking;

static json_t *usage_for(const Asking *asking, const json_t *holder) {
    json_t *usage = json_copy(jget(holder, "usage"));
    if (usage)
        jset(usage, "purpose", json_string(asking->purpose));
    return usage;
}

static void ignore_delta(DeltaKind kind, const char *text, size_t length, void *user) {
}

static void attempt_failed(const json_t *retry, void *self) {
    Asking *asking = self;
    AUTO(json_t) marked = json_copy((json_t *)retry);
    jset(marked, "usage", usage_for(asking, retry));
    turn_note_retry(asking->run, marked);
}

static void replied(Error *taken_err, json_t *taken_reply, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) reply = taken_reply;
    Asking *asking = self;
    const char *fault = err ? err->message : jstr(jget(reply, "error"), "message");
    bool refused = jstr_is(jget(reply, "error"), "code", "refused");
    const char *text = refused ? "" : review_after_thoughts(jstr_or(reply, "text", ""));
    json_t *answer = json_pack("{s:o}", "text", redact_text(text));
    jset(answer, "fault", fault ? redact_text(fault) : NULL);
    json_t *record = RECORD("aside", "s:s, s:O, s:I", "key", asking->key, "answer", answer, "duration_ms",
                            (json_int_t)(clock_monotonic_ms() - asking->started_ms));
    jset(record, "usage", usage_for(asking, reply));
    run_append(asking->run, record);
    budget_count(asking->run, jget(reply, "usage"));
    if (err && failure_of(err) == FAILURE_POLICY) {
        run_stop(asking->run, error_copy(err));
        op_finish(&asking->op, MOVE(err), NULL);
        json_decref(answer);
        return;
    }
    op_finish(&asking->op, NULL, answer);
}

static bool is_free(const Run *run, const void *unused) {
    return !run->aside && !budget_is_awaited(run);
}

static void try_to_ask(Error *err, json_t *nothing, void *self) {
    Asking *asking = self;
    Run *run = asking->run;
    error_free(err);
    if (op_stopped(&asking->op))
        return;
    if (run->aside || !budget_is_known(run, run->state.step_place)) {
        run_wait_start(run, is_free, NULL, THEN(asking, try_to_ask));
        return;
    }
    err = budget_check(run);
    if (err) {
        run_stop(run, error_copy(err));
        op_finish(&asking->op, err, NULL);
        return;
    }
    run->aside = &asking->op;
    asking->started_ms = clock_monotonic_ms();
    model_turn_start(&asking->request, THEN(asking, replied));
}

static void asking_clear(void *self) {
    Asking *asking = self;
    if (asking->run->aside == &asking->op) {
        asking->run->aside = NULL;
        run_changed(asking->run);
    }
    history_free(asking->request.history);
    json_decref(asking->model);
    json_decref(asking->settings);
    free(asking->purpose);
    free(asking->key);
    free(asking->system);
}

Op *side_call_start(Run *run, const SideCall *aside, Then then) {
    static const OpType type = {.size = sizeof(Asking), .clear = asking_clear};
    AUTO(char) key = xformat("%s %s", aside->purpose, aside->key ?: "");
    if (jget(run->state.asides, key))
        return op_return(NULL, json_incref(jget(run->state.asides, key)), then);
    Asking *asking = op_new(&type, then);
    asking->run = run;
    asking->key = MOVE(key);
    asking->purpose = xstrdup(aside->purpose);
    asking->system = xstrdup(aside->system);
    asking->model = config_model_with_current_keys(aside->model);
    asking->settings = json_pack("{s:O*, s:O*}", "limits", jget(run->settings, "limits"), "prompt",
                                 jget(run->settings, "prompt"));
    asking->request = (ModelTurn){
        .agent = config_agent_name(),
        .trace_id = run->trace_id,
        .settings = asking->settings,
        .model = asking->model,
        .system = asking->system,
        .history = history_new(),
        .on_delta = ignore_delta,
        .on_retry = attempt_failed,
    };
    AUTO(json_t) message = json_pack("{s:s, s:o}", "role", "user", "text", json_text(aside->question));
    history_add(asking->request.history, message);
    try_to_ask(NULL, NULL, asking);
    return &asking->op;
}

json_t *side_call_object(const json_t *answer) {
    const char *text = jstr_or(answer, "text", ""), *first = strchr(text, '{'), *last = strrchr(text, '}');
    json_t *object = NULL;
    if (first && last > first)
        error_free(json_parse(first, (size_t)(last - first) + 1, &object));
    return object;
}

void side_call_add_shortened(Buf *out, const char *text, size_t limit) {
    size_t length = strlen(text), head = length > limit ? text_cut(text, length, limit / 2) : length;
    buf_add(out, text, head);
    if (head < length)
        buf_printf(out, "\n[…]\n%s", text + text_cut(text, length, length - limit / 2));
}

static bool is_said(const json_t *message) {
    return !jget(message, "calls") && !text_is_blank(jstr(message, "text"));
}

void side_call_add_earlier(Buf *out, const Run *run) {
    const json_t *messages = thread_earlier_messages(run);
    size_t from = json_array_size(messages);
    for (size_t found = 0; from && found < EARLIER_MESSAGES;)
        found += is_said(json_array_get(messages, --from));
    for (const json_t *message; (message = json_array_get(messages, from)); from++)
        if (is_said(message)) {
            buf_printf(out, "%s: ", jstr(message, "role"));
            side_call_add_shortened(out, jstr(message, "text"), EARLIER_BYTES);
            buf_puts(out, "\n");
        }
}

void side_call_add_request(Buf *out, const Run *run) {
    AUTO_BUF earlier = {0};
    side_call_add_earlier(&earlier, run);
    if (earlier.length)
        buf_printf(out, "Earlier in the conversation:\n%s\nThe request:\n", earlier.data);
    side_call_add_shortened(out, jstr_or(run->state.accepted, "message", ""), REQUEST_BYTES);
}

void side_call_add_tools(Buf *out, Run *run) {
    AUTO(json_t) offers = toolbox_offers(run->config->toolbox, turn_tool_view(run));
    EACH_ITEM(offers, tool) {
        buf_printf(out, "\n- %s: ", jstr(tool, "name"));
        text_add_excerpt(out, jstr(tool, "description"), TOOL_BYTES);
    }
    if (!json_array_size(offers))
        buf_puts(out, " none");
}
