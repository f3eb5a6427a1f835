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
        free(slot->id);
    }
    free(MOVE(run->round));
}

bool calls_have_begun(const Run *run) {
    return run->round && run->round->reply_place == run->state.reply_place;
}

static Round *round_of(Run *run) {
    const RunState *state = &run->state;
    if (calls_have_begun(run))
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
    return json_pack("{s:O, s:o, s:O}", "tool", jget(asked_call(slot), "name"), "alias",
                     json_textf("%s%s", jstr_or(slot->choice.toolset->config, "prefix", ""),
                                jstr(slot->choice.tool, "name")),
                     "arguments", slot->choice.arguments);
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
        .spec = run->config->spec,
        .toolset = slot->choice.toolset,
        .tool = slot->choice.tool,
        .arguments = slot->choice.arguments,
    };
    slot->op = toolbox_call_start(&slot->call, (Then){&run->op, call_done, slot});
}

static Error *interrupted(void) {
    return error_new(ERR_FAILED,
                     "this call was interrupted by a restart of the agent, and its outcome is unknown. "
                     "It was not run again. Check whether it took effect before you repeat it.");
}

static Error *choose(Slot *slot, const json_t *arguments) {
    const Run *run = slot->call.run;
    const json_t *call = asked_call(slot);
    if (json_is_true(progress_of(slot)))
        return interrupted();
    if (jstr(call, "fault"))
        return error_new(ERR_INVALID, "%s", jstr(call, "fault"));
    tool_choice_clear(&slot->choice);
    return toolbox_choose(run->config->toolbox, turn_tool_view(run), jstr_or(call, "name", ""), arguments,
                          jbool(run->state.accepted, "yolo"), jstr(run->state.accepted, "workdir"),
                          &slot->choice);
}

static Error *take_verdict(Slot *slot, const json_t *outcome) {
    if (jstr(outcome, "refusal"))
        return error_new(ERR_FORBIDDEN, "%s", jstr(outcome, "refusal"));
    Error *err = jget(outcome, "arguments") ? choose(slot, jget(outcome, "arguments")) : NULL;
    if (jbool(outcome, "asks")) {
        slot->choice.asks = true;
        slot->grant = GRANT_NONE;
    }
    return error_wrap(err, "with the arguments that a hook gave it");
}

/* The stages before a call see it in its turn, and before a person does. A refusal ends the call. */
static bool is_screened(Slot *slot, bool in_turn) {
    Run *run = slot->call.run;
    if (slot->is_screened || !stages_exist(run, BEFORE_CALL))
        return true;
    AUTO(json_t) facts = facts_of(slot);
    Occasion at = {.run = run, .point = BEFORE_CALL, .key = slot->id, .facts = facts};
    if ((!in_turn && stages_apply(&at)) || !stages_pass(&at))
        return false;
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
    if (!slot->choice.asks || slot->grant == GRANT_HELD)
        return true;
    if (slot->grant == GRANT_UNKNOWN)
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
    Error *err = slot->choice.tool ? NULL : choose(slot, jget(asked_call(slot), "arguments"));
    bool in_turn = is_ordered(slot) ? !any_before : !ordered_before;
    if (err)
        fail_call(slot, err);
    else if (!slot->op && is_screened(slot, in_turn) && is_approved(slot) && in_turn &&
             is_safe_to_launch(slot))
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
        /* One that returned before a restart has not been looked up since. */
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
