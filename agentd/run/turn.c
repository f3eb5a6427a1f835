#include "agentd/run/turn.h"

#include <sodium.h>

#include "agentd/model/model.h"
#include "agentd/run/budget.h"
#include "agentd/run/live_text.h"
#include "agentd/run/stage.h"
#include "agentd/run/thread.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { MESSAGE_ID_DIGITS = 16 };

typedef struct {
    Op op;
    Run *run;
    ModelTurn request;
    Buf system;
    json_t *model, *tools;
    LiveText *live_texts[2]; /* by DeltaKind */
    uint64_t started_ms;
} Turn;

static Id new_message_id(DeltaKind kind) {
    Id whole = id_new(), id = {{REASONING_MARK}};
    memcpy(id.text + (kind == DELTA_REASONING), whole.text + strlen(whole.text) - MESSAGE_ID_DIGITS,
           MESSAGE_ID_DIGITS);
    return id;
}

static void delta_arrived(DeltaKind kind, const char *text, size_t length, void *user) {
    Turn *turn = user;
    Run *run = turn->run;
    if (!turn->live_texts[kind])
        turn->live_texts[kind] =
            live_text_open(run, run, new_message_id(kind).text, config_agent_name(), run->trace_id);
    live_text_add(run, turn->live_texts[kind], text, length);
}

static void drop_texts(Turn *turn) {
    live_texts_drop(turn->run, turn->run);
    memset(turn->live_texts, 0, sizeof turn->live_texts);
}

void turn_note_retry(Run *run, const json_t *retry) {
    const json_t *error = jget(retry, "error");
    log_warn(run->trace_id, "retrying %s: %s", jstr_or(retry, "model", "the model"),
             json_string_value(error) ?: jstr_or(error, "message", "it failed"));
    run_append(run, RECORD("retry", "s:o", "retry", redact_json(retry)));
    budget_count(run, jget(retry, "usage"));
}

static void attempt_failed(const json_t *retry, void *user) {
    Turn *turn = user;
    drop_texts(turn);
    turn_note_retry(turn->run, retry);
}

/* The streamed text's id, so that listeners keep what they have of it; a new one if the text turned out
 * otherwise. */
static json_t *message_id(const Turn *turn, DeltaKind kind, const json_t *text) {
    const LiveText *live = turn->live_texts[kind];
    if (!json_string_length(text))
        return NULL;
    AUTO(json_t) shown = redact_json(text);
    bool continues = live && live->text.length <= json_string_length(shown) &&
                     memcmp(buf_text(&live->text), json_string_value(shown), live->text.length) == 0;
    return json_string_nocheck(continues ? live->id : new_message_id(kind).text);
}

static void replied(Error *err, json_t *message, void *user) {
    Turn *turn = user;
    Run *run = turn->run;
    if (err && jget(message, "usage")) {
        run_append(run, RECORD("retry", "s:{s:O}", "retry", "usage", jget(message, "usage")));
        budget_count(run, jget(message, "usage"));
    } else if (!err) {
        json_t *ids = json_object();
        if (jstr_is(message, "role", "assistant")) {
            jset(ids, "reasoning", message_id(turn, DELTA_REASONING, jget(message, "reasoning")));
            jset(ids, "text", message_id(turn, DELTA_TEXT, jget(message, "text")));
        }
        run_append(run, RECORD("reply", "s:O, s:o, s:I", "message", message, "ids", ids, "duration_ms",
                               (json_int_t)(clock_monotonic_ms() - turn->started_ms)));
        budget_count(run, jget(message, "usage"));
    }
    json_decref(message);
    drop_texts(turn);
    if (err && !op_stopped(&turn->op))
        run_stop(run, MOVE(err));
    op_finish(&turn->op, err, NULL);
}

void turn_say(Run *run, const json_t *text) {
    json_t *ids = json_object();
    jset(ids, "text", json_string_length(text) ? json_string(new_message_id(DELTA_TEXT).text) : NULL);
    run_append(
        run, RECORD("reply", "s:{s:s, s:O}, s:o", "message", "role", "assistant", "text", text, "ids", ids));
}

ToolView turn_tool_view(const Run *run) {
    return (ToolView){jget(run->settings, "only_tools"), thread_recall(run, "added_tools")};
}

static void add_part(Buf *system, const char *part) {
    if (text_is_blank(part))
        return;
    if (system->length)
        buf_puts(system, "\n\n");
    buf_puts(system, part);
}

static void compose_system_prompt(const Run *run, Buf *system) {
    const json_t *prompt = jget(run->settings, "prompt");
    add_part(system, jstr(prompt, "head"));
    if (!turn_tool_view(run).only)
        add_part(system, toolbox_instructions(run->config->toolbox));
    if (jbool(prompt, "add_date")) {
        /* The run's own day, so that the prompt stays the same throughout it. */
        char date[32];
        struct tm parts;
        strftime(date, sizeof date, "Today's date: %F",
                 localtime_r(&(time_t){jint(run->state.accepted, "at") / 1000}, &parts));
        add_part(system, date);
    }
    add_part(system, jstr(prompt, "tail"));
    EACH_MEMBER(stages_outcomes(run, BEFORE_FIRST_TURN, NULL), name, outcome)
        add_part(system, jstr(outcome, "system"));
}

static const json_t *choose_model(const Run *run) {
    const json_t *own = jget(run->settings, "model"), *choices = jget(run->settings, "model_choices");
    const json_t *for_results = config_find_model(run->config, run->state.next_model);
    const json_t *picked =
        for_results
            ?: jget(jget(run->settings, "other_models"), json_string_value(thread_recall(run, "model")));
    if (picked)
        return picked;
    const json_t *model =
        jstr_is(own, "label", thread_model(run)) ? own : config_find_model(run->config, thread_model(run)) ?: own;
    if (model != own || !choices)
        return model;
    return json_array_get(choices, randombytes_uniform((uint32_t)json_array_size(choices)));
}

static bool lists_toolset(const json_t *list, const json_t *missing) {
    EACH_ITEM(list, known)
        if (json_equal(jget(known, "toolset"), jget(missing, "toolset")))
            return true;
    return false;
}

/* The run keeps every toolset that any of its turns went without, also one that has come back since. */
static void note_missing_tools(Run *run) {
    const json_t *noted = run->state.missing_tools;
    json_t *all = NULL;
    EACH_ITEM(toolbox_missing(run->config->toolbox), missing)
        if (!lists_toolset(noted, missing))
            json_array_append_new(all = all ?: json_deep_copy(noted) ?: json_array(), json_deep_copy(missing));
    if (all)
        run_append(run, RECORD("missing_tools", "s:o", "toolsets", all));
}

static void turn_clear(void *self) {
    Turn *turn = self;
    buf_clear(&turn->system);
    json_decref(turn->model);
    json_decref(turn->tools);
}

Op *turn_start(Run *run, Then then) {
    static const OpType type = {.size = sizeof(Turn), .clear = turn_clear};
    Turn *turn = op_new(&type, then);
    turn->run = run;
    turn->started_ms = clock_monotonic_ms();
    turn->model = config_model_with_current_keys(choose_model(run));
    turn->tools = toolbox_offers(run->config->toolbox, turn_tool_view(run));
    compose_system_prompt(run, &turn->system);
    note_missing_tools(run);
    turn->request = (ModelTurn){
        .agent = config_agent_name(),
        .trace_id = run->trace_id,
        .settings = run->settings,
        .model = turn->model,
        .system = buf_text(&turn->system),
        .tools = turn->tools,
        .history = thread_history(run),
        .on_delta = delta_arrived,
        .on_retry = attempt_failed,
    };
    model_turn_start(&turn->request, THEN(turn, replied));
    return &turn->op;
}

json_t *turn_text_so_far(const Run *run) {
    const LiveText *live;
    TAILQ_FOREACH(live, &run->live_texts, link)
        if (live->source == run && *live->id != REASONING_MARK && live->text.length)
            return json_textn(live->text.data, live->text.length);
    return redact_json(run->state.text) ?: json_string("");
}
