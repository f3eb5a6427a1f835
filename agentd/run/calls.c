#include "agentd/run/calls.h"

#include "agentd/run/budget.h"
#include "agentd/run/events.h"
#include "agentd/run/question.h"
#include "agentd/run/stage.h"
#include "agentd/run/turn.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

typedef enum { GRANT_UNKNOWN, GRANT_NONE, GRANT_HELD } Grant;

/* What this process knows of a call, beyond its records. */
typedef struct {
    ToolCall call;
    size_t index;
    char *id;
    Config *config; /* the one that judged it */
    ToolChoice choice;
    Grant grant;
    bool is_screened;     /* the stages before it have passed it */
    size_t started_place; /* of its "call_started" record, if this process wrote it */
    unsigned questions;
    Op *op;
} Slot;

typedef struct Round {
    size_t reply_place, count;
    Slot slots[];
} Round;

void calls_clear(Run *run) {
    for (size_t i = 0; run->round && i < run->round->count; i++) {
        Slot *slot = &run->round->slots[i];
        tool_choice_clear(&slot->choice);
        config_release(slot->config);
        free(slot->id);
    }
    free(MOVE(run->round));
}

static bool has_round(const Run *run) {
    return run->round && run->round->reply_place == run->state.reply_place;
}

bool calls_have_begun(const Run *run) {
    static const char *const signs[] = {"call_", "stage", "question", "child_started"};
    const RunState *state = &run->state;
    if (has_round(run))
        return true;
    /* An earlier daemon may have begun them. */
    for (size_t place = state->reply_place + 1; place < json_array_size(state->records); place++)
        for (size_t i = 0; i < COUNT(signs); i++)
            if (text_after(jstr(json_array_get(state->records, place), "type"), signs[i]))
                return true;
    return false;
}

static Round *round_of(Run *run) {
    const RunState *state = &run->state;
    if (has_round(run))
        return run->round;
    calls_clear(run);
    size_t count = json_array_size(state->calls);
    run->round = xalloc(sizeof(Round) + count * sizeof(Slot));
    *run->round = (Round){.reply_place = state->reply_place, .count = count};
    for (size_t i = 0; i < count; i++)
        run->round->slots[i] =
            (Slot){.call.run = run, .index = i, .id = event_call_id(state, state->reply_place, i)};
    return run->round;
}

size_t call_index(const ToolCall *call) {
    return ((const Slot *)call)->index;
}

unsigned call_count_question(const ToolCall *call) {
    return ++((Slot *)call)->questions;
}

static const json_t *asked_call(const Slot *slot) {
    return json_array_get(slot->call.run->state.calls, slot->index);
}

static const json_t *progress_of(const Slot *slot) {
    return json_array_get(slot->call.run->state.progress, slot->index);
}

/* Takes `text`. */
static json_t *result_record(const Slot *slot, json_t *text, bool failed) {
    const Toolset *toolset = slot->choice.toolset;
    json_t *record =
        RECORD("call_ended", "s:I, s:I, s:o, s:b", "reply", (json_int_t)slot->call.run->state.reply_place,
               "call", (json_int_t)slot->index, "text", text, "failed", failed);
    jset(record, "model", toolset ? json_incref(jget(jget(toolset->config, "model"), "label")) : NULL);
    jset(record, "polls", json_incref(jget(slot->choice.tool, "polls")));
    return record;
}

static void add_notes(const Slot *slot, Point point, json_t *record) {
    EACH_MEMBER(stages_outcomes(slot->call.run, point, slot->id), name, outcome)
        if (jstr(outcome, "note"))
            jset(record, "text", json_textf("%s\n\n%s", jstr(record, "text"), jstr(outcome, "note")));
}

/* Takes `record`. */
static void end_call(Slot *slot, json_t *record) {
    Run *run = slot->call.run;
    if (run->is_live)
        log_info(run->trace_id, "tool %s %s", jstr(asked_call(slot), "name"),
                 jbool(record, "failed") ? "failed" : "done");
    questions_withdraw(run, slot->index);
    add_notes(slot, BEFORE_CALL, record);
    add_notes(slot, AFTER_CALL, record);
    run_append(run, record);
}

/* Takes `err`. */
static void fail_call(Slot *slot, Error *err) {
    AUTO(char) text = xformat("Error: %s%s%s", err->message, err->remedy ? "\n" : "", err->remedy ?: "");
    end_call(slot, result_record(slot, redact_text(text), true));
    error_free(err);
}

/* What the stages around it are told. The caller owns it. */
static json_t *facts_of(const Slot *slot) {
    json_t *facts = json_copy(slot->choice.names);
    json_object_set(facts, "arguments", slot->choice.arguments);
    return facts;
}

/* Records the result apart from the call's end, if stages come between the two. */
static bool hold_for_stages(Slot *slot, const json_t *result) {
    Run *run = slot->call.run;
    AUTO(json_t) facts = stages_exist(run, AFTER_CALL) ? facts_of(slot) : NULL;
    if (!facts || !stages_apply(&(Occasion){.run = run, .point = AFTER_CALL, .facts = facts}))
        return false;
    json_t *record = result_record(slot, json_incref(jget(result, "text")), jbool(result, "failed"));
    json_object_update(record, facts);
    jset(record, "type", json_string("call_returned"));
    run_append(run, record);
    return true;
}

static bool has_returned(const Slot *slot) {
    return jstr_is(progress_of(slot), "type", "call_returned");
}

static void end_returned_call(Slot *slot) {
    json_t *record = json_copy((json_t *)progress_of(slot));
    jset(record, "type", json_string("call_ended"));
    json_object_del(record, "arguments");
    end_call(slot, record);
}

static void call_done(Error *err, json_t *result, void *user) {
    Slot *slot = user;
    slot->op = NULL;
    if (err)
        fail_call(slot, error_new(ERR_CANCELLED,
                                  "the run was stopped during this call, so its outcome is unknown"));
    else if (!hold_for_stages(slot, result))
        end_call(slot, result_record(slot, json_incref(jget(result, "text")), jbool(result, "failed")));
    error_free(err);
    json_decref(result);
}

static void launch(Slot *slot) {
    Run *run = slot->call.run;
    slot->call = (ToolCall){
        .run = run,
        .trace_id = run->trace_id,
        .thread_id = state_thread_id(&run->state),
        .id = slot->id,
        .spec = slot->config->spec,
        .toolset = slot->choice.toolset,
        .tool = slot->choice.tool,
        .arguments = slot->choice.arguments,
        .path_rules = slot->choice.path_rules,
    };
    slot->op = toolbox_call_start(&slot->call, (Then){&run->op, call_done, slot});
}

static Error *interrupted(void) {
    return error_new(ERR_FAILED,
                     "this call was interrupted by a restart of the agent, and its outcome is unknown. "
                     "It was not run again. Check whether it took effect before you repeat it.");
}

/* A handoff that is under way is only followed again after a restart, so no guard has a say any more. */
static bool has_handed_off(const Slot *slot) {
    const Map *children = &slot->call.run->state.children_by_key;
    AUTO(char) first = children->table ? xformat("%s-0", slot->id) : NULL;
    return first && (map_get(children, slot->id) || map_get(children, first));
}

/* The tool as `config` has it, under its rules. A run keeps only the collaborators that it began with. */
static Error *choose_in(const Config *config, const Run *run, ToolRequest request, ToolChoice *out) {
    bool is_kept = config != run->config && toolbox_is_transfer(run->config->toolbox, request.name);
    request.workdir = jstr(run->state.accepted, "workdir");
    request.yolo = jbool(run->state.accepted, "yolo");
    return toolbox_choose(is_kept ? run->config->toolbox : config->toolbox, turn_tool_view(run), &request,
                          out);
}

static Error *choose(Slot *slot, const json_t *arguments) {
    const json_t *call = asked_call(slot);
    tool_choice_clear(&slot->choice);
    if (json_is_true(progress_of(slot)) && !slot->started_place)
        return interrupted();
    if (jstr(call, "fault"))
        return error_new(ERR_INVALID, "%s", jstr(call, "fault"));
    ToolRequest request = {.name = jstr_or(call, "name", ""), .arguments = arguments};
    request.permissions = has_handed_off(slot) ? NULL : jget(slot->config->settings, "permissions");
    return choose_in(slot->config, slot->call.run, request, &slot->choice);
}

static void toolbox_opened(Error *err, json_t *nothing, void *user) {
    Slot *slot = user;
    slot->op = NULL;
    error_free(err);
    run_changed(slot->call.run);
}

/* Until it is launched, a call is judged again by each new spec, as it would be after a restart. A refusal
 * ends the call. */
static bool is_chosen(Slot *slot) {
    if (slot->config != config_current()) {
        tool_choice_clear(&slot->choice);
        config_release(slot->config);
        slot->config = config_keep(config_current());
        slot->is_screened = false;
    }
    if (slot->choice.tool)
        return true;
    if (!toolbox_is_ready(slot->config->toolbox)) {
        slot->op =
            toolbox_ready_start(slot->config->toolbox, (Then){&slot->call.run->op, toolbox_opened, slot});
        return false;
    }
    Error *err = choose(slot, jget(asked_call(slot), "arguments"));
    bool passed = !err;
    if (err)
        fail_call(slot, err);
    return passed;
}

bool calls_would_be_guarded(Run *run, const char *name, const json_t *arguments) {
    ToolChoice choice = {0};
    ToolRequest request = {.name = name, .arguments = arguments, .permissions = config_policy("permissions")};
    AUTO(Error) err = choose_in(config_current(), run, request, &choice);
    bool guarded = err || choice.asks ||
                   stages_apply(&(Occasion){.run = run, .point = BEFORE_CALL, .facts = choice.names});
    tool_choice_clear(&choice);
    return guarded;
}

static Error *take_verdict(Slot *slot, const json_t *outcome) {
    if (jstr(outcome, "refusal"))
        return error_new(ERR_FORBIDDEN, "%s", jstr(outcome, "refusal"));
    Error *err = jget(outcome, "arguments") ? choose(slot, jget(outcome, "arguments")) : NULL;
    if (jbool(outcome, "asks"))
        slot->choice.asks = slot->choice.asks_again = true;
    return error_wrap(err, "with the arguments that a hook gave it");
}

/* The stages before a call see it in its turn, and before a person does. A refusal ends the call. */
static bool is_screened(Slot *slot, bool in_turn) {
    Run *run = slot->call.run;
    if (slot->is_screened)
        return true;
    if (stages_exist(run, BEFORE_CALL) && !has_handed_off(slot)) {
        AUTO(json_t) facts = facts_of(slot);
        Occasion at = {.run = run, .point = BEFORE_CALL, .key = slot->id, .facts = facts};
        if ((!in_turn && stages_apply(&at)) || !stages_pass(&at))
            return false;
    } else if (stages_are_at_work(run, BEFORE_CALL, slot->id)) {
        return false;
    }
    /* What a hook has said holds even if the hook is gone by now. */
    Error *err = NULL;
    EACH_MEMBER(stages_outcomes(run, BEFORE_CALL, slot->id), name, outcome)
        err = err ?: take_verdict(slot, outcome);
    slot->is_screened = !err;
    if (err)
        fail_call(slot, err);
    return slot->is_screened;
}

static void grant_read(Error *err, json_t *rows, void *user) {
    Slot *slot = user;
    slot->op = NULL;
    slot->grant = json_array_size(rows) ? GRANT_HELD : GRANT_NONE;
    error_free(err);
    json_decref(rows);
    run_changed(slot->call.run);
}

/* Asks, where that is needed. A refusal ends the call. */
static bool is_approved(Slot *slot) {
    Run *run = slot->call.run;
    const char *tool = jstr(asked_call(slot), "name");
    const json_t *asked = question_approval(run, slot->index), *answer = jget(asked, "answer");
    if (answer && !jbool(answer, "approve"))
        fail_call(slot, question_refusal(answer, "the user refused this call, so it was not run"));
    if (asked)
        return jbool(answer, "approve");
    Grant grant = slot->choice.asks_again ? GRANT_NONE : slot->grant;
    if (!slot->choice.asks || grant == GRANT_HELD || has_handed_off(slot))
        return true;
    if (grant == GRANT_UNKNOWN)
        slot->op = question_grant_start(run, tool, (Then){&run->op, grant_read, slot});
    else
        question_ask_approval(run, slot->index, tool, slot->choice.arguments);
    return false;
}

static bool is_ordered(const Slot *slot) {
    return jstr_is(slot->choice.tool, "effect", "writes") || jbool(slot->choice.tool, "ordered");
}

/* Whatever the outside world may come to depend on must be on disk first. */
static bool is_safe_to_launch(Slot *slot) {
    Run *run = slot->call.run;
    const json_t *tool = slot->choice.tool;
    if (jstr_is(tool, "effect", "delegates"))
        return budget_is_known(run, run->state.reply_place);
    if (!jstr_is(tool, "effect", "writes"))
        return true;
    if (jbool(tool, "repeatable"))
        return run->synced > run->state.reply_place;
    if (!slot->started_place) {
        slot->started_place = json_array_size(run->state.records);
        run_append(run, RECORD("call_started", "s:I", "call", (json_int_t)slot->index));
    }
    return run->synced > slot->started_place;
}

static bool has_ended(const Slot *slot) {
    return jstr_is(progress_of(slot), "type", "call_ended");
}

static void advance_call(Slot *slot, bool any_before, bool ordered_before) {
    Run *run = slot->call.run;
    if (has_returned(slot)) {
        if (stages_pass(
                &(Occasion){.run = run, .point = AFTER_CALL, .key = slot->id, .facts = progress_of(slot)}))
            end_returned_call(slot);
        return;
    }
    if (slot->op || !is_chosen(slot))
        return;
    bool in_turn = is_ordered(slot) ? !any_before : !ordered_before;
    if (is_screened(slot, in_turn) && is_approved(slot) && in_turn && is_safe_to_launch(slot))
        launch(slot);
}

void calls_advance(Run *run) {
    Round *round = round_of(run);
    bool any_before = false, ordered_before = false;
    for (Slot *slot = round->slots; slot < round->slots + round->count && !run->state.stopping; slot++) {
        if (!has_ended(slot))
            advance_call(slot, any_before, ordered_before);
        if (has_ended(slot))
            continue;
        any_before = true;
        /* One that returned before a restart, or waits for its toolset, has not been looked up. */
        ordered_before = ordered_before || is_ordered(slot) || !slot->choice.tool;
    }
}

void calls_stop(Run *run) {
    Round *round = round_of(run);
    for (Slot *slot = round->slots; slot < round->slots + round->count; slot++)
        if (slot->op)
            op_cancel(slot->op);
        else if (has_returned(slot))
            end_returned_call(slot);
        else if (json_is_true(progress_of(slot)) && !slot->started_place)
            fail_call(slot, interrupted());
        else if (!has_ended(slot))
            fail_call(slot, error_new(ERR_CANCELLED, "the run was stopped before this call had a result"));
}
