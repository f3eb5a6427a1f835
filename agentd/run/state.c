#include "agentd/run/state.h"

#include "lib/base/id.h"

void usage_add(Usage *usage, const json_t *call) {
    if (!call)
        return;
    usage->input_tokens += jint(call, "input_tokens");
    usage->output_tokens += jint(call, "output_tokens");
    usage->cached_tokens += jint(call, "cached_tokens");
    usage->cost_usd += jnum(call, "cost_usd");
    usage->budget_usd += jnum(call, "budget_usd");
    usage->cost_unknown |= !jget(call, "cost_usd");
}

json_t *usage_to_json(const Usage *usage) {
    return json_pack("{s:I, s:I, s:I, s:o}", "input_tokens", (json_int_t)usage->input_tokens, "output_tokens",
                     (json_int_t)usage->output_tokens, "cached_tokens", (json_int_t)usage->cached_tokens,
                     "cost_usd", usage->cost_unknown ? json_null() : json_dollars(usage->cost_usd));
}

/* Most runs never need these objects. */
static json_t *lazily(json_t **object) {
    return *object = *object ?: json_object();
}

static size_t place_of_last(const RunState *state) {
    return json_array_size(state->records) - 1;
}

static void made_progress(RunState *state) {
    state->step_place = place_of_last(state);
    state->crashes = 0;
}

static void apply_accepted(RunState *state, const json_t *record) {
    state->accepted = record;
    state->scripted = jbool(record, "scripted");
    if (jget(record, "conversation"))
        json_array_extend(state->messages, jget(record, "conversation"));
    else
        json_array_append_new(state->messages,
                              json_pack("{s:s, s:O}", "role", "user", "text", jget(record, "message")));
}

static void apply_reply(RunState *state, const json_t *record) {
    json_t *message = jget(record, "message");
    made_progress(state);
    json_array_append(state->messages, message);
    usage_add(&state->usage, jget(message, "usage"));
    state->reply = message;
    if (!jstr_is(message, "role", "assistant"))
        return;
    state->turns++;
    state->reply_place = place_of_last(state);
    state->next_model = NULL;
    if (json_string_length(jget(message, "text")))
        state->text = jget(message, "text");
    EACH_MEMBER(jget(record, "ids"), kind, id)
        jset(lazily(&state->message_ids), json_string_value(id), json_true());
    state->calls = jget(message, "calls");
    state->calls_left = json_array_size(state->calls);
    json_decref(state->progress);
    state->progress = state->calls_left ? json_array() : NULL;
    for (size_t i = 0; i < state->calls_left; i++)
        json_array_append_new(state->progress, json_null());
}

static void apply_retry(RunState *state, const json_t *record) {
    usage_add(&state->usage, jget(jget(record, "retry"), "usage"));
}

static void apply_call_started(RunState *state, const json_t *record) {
    json_array_set_new(state->progress, (size_t)jint(record, "call"), json_true());
}

static void apply_call_returned(RunState *state, const json_t *record) {
    made_progress(state);
    json_array_set(state->progress, (size_t)jint(record, "call"), (json_t *)record);
}

/* Counts rounds in a row that brought nothing new, which also catches two calls taking turns. */
static void count_repeats(RunState *state) {
    AUTO_BUF round = {0};
    bool polls = true;
    EACH_ITEM(state->calls, call) {
        const json_t *ended = json_array_get(state->progress, call_index), *text = jget(ended, "text");
        polls = polls && jbool(ended, "polls");
        buf_json(&round, jget(call, "name"));
        buf_json(&round, jget(call, "arguments"));
        buf_add(&round, json_string_value(text), json_string_length(text));
    }
    Id digest = id_hash(round.data, round.length);
    state->repeats = !polls && jget(state->rounds, digest.text) ? state->repeats + 1 : 0;
    jset(lazily(&state->rounds), digest.text, json_true());
}

static void close_round(RunState *state) {
    count_repeats(state);
    json_t *results = json_array();
    EACH_ITEM(state->calls, call) {
        const json_t *ended = json_array_get(state->progress, call_index);
        json_t *text =
            state->repeats < 2
                ? json_share(jget(ended, "text"))
                : json_textf("%s\n\n[You have repeated this call and got the same result. Do something "
                             "else or give your answer; if you keep repeating it, you will be stopped.]",
                             jstr(ended, "text"));
        json_array_append_new(results,
                              json_pack("{s:O, s:O, s:o, s:b}", "id", jget(call, "id"), "name",
                                        jget(call, "name"), "text", text, "failed", jbool(ended, "failed")));
    }
    json_array_append_new(state->messages, json_pack("{s:s, s:o}", "role", "tool", "results", results));
    state->reply = NULL;
}

static void apply_call_ended(RunState *state, const json_t *record) {
    apply_call_returned(state, record);
    state->next_model = state->next_model ?: jstr(record, "model");
    if (!--state->calls_left)
        close_round(state);
}

/* No model has seen the message yet, so it can still grow. */
static void add_to_message(RunState *state, const char *note) {
    size_t last = json_array_size(state->messages) - 1;
    const json_t *message = json_array_get(state->messages, last);
    bool joins = jstr_is(message, "role", "user");
    json_t *text = joins ? json_textf("%s\n\n%s", jstr(message, "text"), note) : json_text(note);
    if (joins)
        json_array_remove(state->messages, last);
    json_array_append_new(state->messages, json_pack("{s:s, s:o}", "role", "user", "text", text));
}

static void apply_stage(RunState *state, const json_t *record) {
    const char *occasion = jstr(record, "occasion");
    json_t *outcome = jget(record, "outcome");
    if (!jget(state->stages, occasion))
        jset(lazily(&state->stages), occasion, json_object());
    jset(jget(state->stages, occasion), jstr(record, "stage"), json_incref(outcome) ?: json_true());
    if (text_is(occasion, "start") && jstr(outcome, "note"))
        add_to_message(state, jstr(outcome, "note"));
}

static void apply_aside(RunState *state, const json_t *record) {
    made_progress(state);
    usage_add(&state->usage, jget(record, "usage"));
    jset(lazily(&state->asides), jstr(record, "key"), json_incref(jget(record, "answer")));
}

static void apply_memo(RunState *state, const json_t *record) {
    jset(lazily(&state->memos), jstr(record, "key"), json_incref(jget(record, "value")));
}

static void apply_question(RunState *state, const json_t *record) {
    json_t *question = jget(record, "question");
    jset(lazily(&state->asked), jstr(record, "key"), json_pack("{s:O}", "question", question));
    jset(lazily(&state->questions), jstr(question, "id"), json_incref(question));
}

static void apply_answer(RunState *state, const json_t *record) {
    jset(jget(state->asked, jstr(record, "key")), "answer", json_share(record));
    json_object_del(state->questions, jstr(record, "id"));
}

static void apply_child_started(RunState *state, const json_t *record) {
    Child *child = xalloc(sizeof *child);
    *child = (Child){.trace_id = jstr(record, "child"),
                     .agent = jstr(record, "agent"),
                     .started = record,
                     .started_place = place_of_last(state),
                     .open = json_object()};
    TAILQ_INSERT_TAIL(&state->children, child, link);
    map_put(&state->children_by_key, jstr(record, "key"), child);
    map_put(&state->children_by_key, child->trace_id, child);
    state->running_children++;
    if (jget(jget(record, "request"), "conversation"))
        state->visitor = child;
}

static Child *child_of(const RunState *state, const json_t *record) {
    return map_get(&state->children_by_key, jstr(record, "child"));
}

static void follow_custom(RunState *state, Child *child, json_t *event) {
    json_t *value = jget(event, "value");
    const char *id = jstr_or(value, "id", "");
    if (jstr_is(event, "name", "usage")) {
        usage_add(&state->usage, value);
    } else if (jstr_is(event, "name", "question")) {
        jset(lazily(&state->questions), id, json_incref(value));
        jset(child->open, id, json_incref(event));
    } else if (jstr_is(event, "name", "answer")) {
        json_object_del(state->questions, id);
        json_object_del(child->open, id);
    }
}

static void apply_relay(RunState *state, const json_t *record) {
    Child *child = child_of(state, record);
    json_t *event = jget(record, "event");
    const char *type = jstr_or(event, "type", "");
    child->cursor = jstr(record, "cursor") ?: child->cursor;
    if (text_is(type, "CUSTOM")) {
        follow_custom(state, child, event);
    } else if (text_is(type, "MESSAGE")) {
        jset(lazily(&state->message_ids), jstr(event, "messageId"), json_true());
        if (*jstr(event, "messageId") != REASONING_MARK && jstr_is(event, "trace_id", child->trace_id))
            child->said = jget(event, "text");
    } else if (text_after(type, "RUN_") || text_after(type, "STEP_")) {
        AUTO(char) key =
            xformat("%c%s", *type, jstr(event, "child_trace_id") ?: jstr_or(event, "trace_id", ""));
        if (text_ends_with(type, "_STARTED"))
            jset(child->open, key, json_incref(event));
        else
            json_object_del(child->open, key);
        state->scripted |= jbool(jget(event, "run"), "scripted");
    }
}

static void apply_child_stop(RunState *state, const json_t *record) {
    child_of(state, record)->stop = jget(record, "error");
}

static void take_conversation_back(RunState *state, const json_t *record) {
    made_progress(state);
    state->turns++;
    json_array_extend(state->messages, jget(record, "conversation"));
    const json_t *result = jget(jget(jget(record, "event"), "run"), "result");
    if (json_string_length(result))
        state->text = result;
    if (jstr(record, "handoff_to")) {
        state->owner = jstr(record, "handoff_to");
        state->visitor = NULL;
    }
}

static void apply_child_ended(RunState *state, const json_t *record) {
    Child *child = child_of(state, record);
    child->ended = record;
    child->loose = jbool(record, "loose");
    json_decref(MOVE(child->open));
    state->running_children--;
    state->loose_children += child->loose;
    if (child == state->visitor)
        take_conversation_back(state, record);
}

static void apply_child_released(RunState *state, const json_t *record) {
    child_of(state, record)->loose = false;
    state->loose_children--;
}

static void apply_moved(RunState *state, const json_t *record) {
    state->owner = jstr(record, "agent");
    state->visitor = NULL;
}

static void apply_missing_tools(RunState *state, const json_t *record) {
    state->missing_tools = jget(record, "toolsets");
}

static void apply_crashed(RunState *state, const json_t *record) {
    state->crashes++;
}

static void apply_stopping(RunState *state, const json_t *record) {
    state->stopping = record;
}

static void apply_ended(RunState *state, const json_t *record) {
    state->ended = record;
    state->ended_place = place_of_last(state);
}

/* Records of other types only give events. */
static const struct {
    const char *type;
    void (*apply)(RunState *state, const json_t *record);
} appliers[] = {
    {"accepted", apply_accepted},
    {"reply", apply_reply},
    {"ended", apply_ended},
    {"relay", apply_relay},
    {"call_started", apply_call_started},
    {"call_ended", apply_call_ended},
    {"call_returned", apply_call_returned},
    {"stage_started", apply_stage},
    {"stage", apply_stage},
    {"aside", apply_aside},
    {"memo", apply_memo},
    {"child_started", apply_child_started},
    {"child_stop", apply_child_stop},
    {"child_ended", apply_child_ended},
    {"child_released", apply_child_released},
    {"question", apply_question},
    {"answer", apply_answer},
    {"retry", apply_retry},
    {"moved", apply_moved},
    {"missing_tools", apply_missing_tools},
    {"crashed", apply_crashed},
    {"stopping", apply_stopping},
};

void state_apply(RunState *state, const json_t *record) {
    json_array_append(state->records, (json_t *)record);
    state->clock_ms = (uint64_t)jint(record, "clock");
    const char *type = jstr(record, "type");
    for (size_t i = 0; i < COUNT(appliers); i++)
        if (text_is(type, appliers[i].type)) {
            appliers[i].apply(state, record);
            return;
        }
}

void state_init(RunState *state) {
    *state = (RunState){.records = json_array(), .messages = json_array()};
    TAILQ_INIT(&state->children);
}

void state_clear(RunState *state) {
    for (Child *child; (child = TAILQ_FIRST(&state->children));) {
        TAILQ_REMOVE(&state->children, child, link);
        json_decref(child->open);
        free(child);
    }
    map_clear(&state->children_by_key);
    json_t *owned[] = {state->records,   state->messages,    state->progress, state->rounds, state->asked,
                       state->questions, state->message_ids, state->stages,   state->asides, state->memos};
    for (size_t i = 0; i < COUNT(owned); i++)
        json_decref(owned[i]);
}

const char *state_trace_id(const RunState *state) {
    return jstr(state->accepted, "trace_id");
}

const char *state_thread_id(const RunState *state) {
    return jstr(state->accepted, "thread_id") ?: state_trace_id(state);
}

const char *state_status(const RunState *state) {
    if (state->ended)
        return jstr(state->ended, "status");
    return json_object_size(state->questions) && !state->stopping ? "waiting" : "running";
}

bool state_is_settled(const RunState *state) {
    return state->ended && !state->running_children && !state->loose_children;
}
