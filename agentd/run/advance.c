/* The state machine: from a run's state to its next step. */
#include "agentd/run/budget.h"
#include "agentd/run/calls.h"
#include "agentd/run/child.h"
#include "agentd/run/clock.h"
#include "agentd/run/registry.h"
#include "agentd/run/stage.h"
#include "agentd/run/thread.h"
#include "agentd/run/turn.h"
#include "agentd/store/journal.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { DEFAULT_MAX_REPEATS = 5, REPEAT_EXCERPT_BYTES = 300 };

void run_stop(Run *run, Error *why) {
    const RunState *state = &run->state;
    if (!state->stopping && !state->ended)
        run_append(run, RECORD("stopping", "s:s, s:o, s:o", "status",
                               why->kind == ERR_CANCELLED ? "cancelled" : "failed", "error",
                               error_to_json(why), "result", turn_text_so_far(run)));
    const Child *child;
    TAILQ_FOREACH(child, &state->children, link)
        child_stop(run, child, error_new(ERR_CANCELLED, "cancelled"));
    error_free(why);
}

/* A message that no model has answered is left out of its thread, or one that the provider refuses would fail
 * every later message too. One that was cancelled stays, so that "go on" makes sense. */
static bool is_forgotten(const Run *run, const char *status) {
    const RunState *state = &run->state;
    return !state->turns &&
           (text_is(status, "failed") || !run->queue.has_turn || jget(state->accepted, "conversation"));
}

static bool may_end(Run *run, const char *status) {
    AUTO(json_t) facts = stages_exist(run, BEFORE_END) ? json_pack("{s:s}", "status", status) : NULL;
    return !json_object_size(run->stagings.table) &&
           (!facts || stages_pass(&(Occasion){.run = run, .point = BEFORE_END, .facts = facts}));
}

static void end(Run *run, const char *status, const json_t *result, const json_t *error) {
    const RunState *state = &run->state;
    if (!may_end(run, status))
        return;
    json_t *record = RECORD("ended", "s:s, s:o, s:o", "status", status, "result",
                            redact_json(result) ?: json_string(""), "usage", usage_to_json(&state->usage));
    jset(record, "error", json_share(error));
    jset(record, "model", json_incref(jget(jget(state->reply, "usage"), "model")));
    jset(record, "scripted", state->scripted ? json_true() : NULL);
    jset(record, "missing_tools", json_share(state->missing_tools));
    jset(record, "forgotten", is_forgotten(run, status) ? json_true() : NULL);
    run_append(run, record);
    registry_deactivate(run);
    log_line(text_is(status, "failed") ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, run->trace_id, "run %s in %s%s%s",
             status,
             duration_text((uint64_t)MAX(jint(state->ended, "at") - jint(state->accepted, "at"), 0)).text,
             error ? ": " : "", jstr_or(error, "message", ""));
}

/* A top run's background agents may outlive its answer, for its thread's later messages to look at. Nobody
 * could look at a child's, or cancel them, so it waits. */
static void complete(Run *run, const json_t *result) {
    if (!run->state.running_children || !jget(run->state.accepted, "root_trace_id"))
        end(run, "completed", result, NULL);
}

static void wind_down(Run *run) {
    const RunState *state = &run->state;
    if (run->step)
        op_cancel(run->step);
    stages_stop(run);
    if (state->calls_left)
        calls_stop(run);
    if (!run->step && !state->calls_left && !state->running_children)
        end(run, jstr(state->stopping, "status"), jget(state->stopping, "result"),
            jget(state->stopping, "error"));
}

static void step_done(Error *err, json_t *result, void *user) {
    Run *run = user;
    error_free(err);
    json_decref(result);
    run->step = NULL;
    run_changed(run);
}

static Error *check_repeats(const Run *run) {
    const RunState *state = &run->state;
    int64_t most = jint_or(jget(run->settings, "limits"), "max_repeats", DEFAULT_MAX_REPEATS);
    if (!most || !state->repeats || state->repeats + 1 < most)
        return NULL;
    AUTO_BUF result = {0};
    text_add_excerpt(&result, jstr(json_array_get(state->progress, 0), "text"), REPEAT_EXCERPT_BYTES);
    Error *err = error_new(
        ERR_FAILED, "%s was stopped for repeating the same call to %s %lld times with the same result: %s",
        config_agent_name(), jstr(json_array_get(state->calls, 0), "name"), (long long)most,
        buf_text(&result));
    return error_remedy(error_code(err, "max_repeats"), "if that is intended, raise limits.max_repeats");
}

/* The limit that forbids another model call, here or by an agent in this one's place. */
static Error *check_limits(const Run *run) {
    int64_t most = run_limit(run, "max_iterations");
    Error *err = budget_check(run) ?: check_repeats(run);
    if (!err && most && run->state.turns >= most)
        err =
            error_remedy(error_code(error_new(ERR_FAILED, "%s reached its max_iterations of %lld model calls",
                                              config_agent_name(), (long long)most),
                                    "max_iterations"),
                         "raise limits.max_iterations");
    return err;
}

/* The agent that holds the conversation, unless that is this one, or one that it may no longer reach. */
static const char *other_owner(const Run *run) {
    const char *owner = thread_owner(run);
    return owner && !text_is(owner, config_agent_name()) && jget(jget(run->config->spec, "peers"), owner)
               ? owner
               : NULL;
}

static Error *send_conversation(Run *run, const char *agent) {
    AUTO(char) key = xformat("conversation-%lld", (long long)run->state.turns);
    AUTO(json_t) news = thread_news_for(run, agent);
    Child *child;
    return child_start(run,
                       &(Handoff){.key = key,
                                  .agent = agent,
                                  .message = jget(run->state.accepted, "message"),
                                  .conversation = news},
                       &child);
}

static void take_next_turn(Run *run) {
    const RunState *state = &run->state;
    if (jget(state->accepted, "conversation") && state->owner) {
        complete(run,
                 state->text); /* the thread's first agent passes the conversation on, so no cycle nests */
        return;
    }
    const char *owner = other_owner(run);
    if (!state->turns && !owner && !stages_pass(&(Occasion){.run = run, .point = BEFORE_FIRST_TURN}))
        return;
    if (!budget_is_known(run, state->step_place))
        return;
    Error *err = check_limits(run);
    if (!err && owner)
        err = send_conversation(run, owner);
    else if (!err)
        run->step = turn_start(run, THEN(run, step_done));
    if (err)
        run_stop(run, err);
}

static void run_calls(Run *run) {
    /* Side effects whose results no model will read are not worth having. */
    Error *err = calls_have_begun(run) ? NULL : budget_check(run);
    if (err)
        run_stop(run, err);
    else
        calls_advance(run);
}

static void follow_visitor(Run *run, const Child *visitor) {
    if (!visitor->ended)
        return;
    Error *err = child_error(visitor);
    if (err)
        run_stop(run, err);
    else
        complete(run, jget(jget(jget(visitor->ended, "event"), "run"), "result"));
}

/* A run that was at work when the daemon crashed says so on disk before it goes on, in case it is the cause.
 */
static bool is_cleared(Run *run) {
    if (run->is_suspect) {
        run->is_suspect = false;
        run_append(run, json_pack("{s:s}", "type", "crashed"));
    }
    return !jstr_is(json_array_get(run->state.records, run->synced), "type", "crashed");
}

/* Nothing but the run's end waits for these stages. */
static void announce_questions(Run *run) {
    EACH_MEMBER(run->state.questions, id, question)
        stages_pass(&(Occasion){.run = run, .point = ON_QUESTION, .key = id, .facts = question});
}

static void work(Run *run) {
    const RunState *state = &run->state;
    const json_t *reply = state->reply;
    if (run->step || !thread_take_turn(run) || run->hold.source || journal_fault() || !is_cleared(run))
        return;
    announce_questions(run);
    if (jget(reply, "error"))
        run_stop(run, error_from_json(ERR_FAILED, jget(reply, "error")));
    else if (state->visitor)
        follow_visitor(run, state->visitor);
    else if (reply && !state->calls_left && !jbool(reply, "again"))
        complete(run, jget(reply, "result") ?: jget(reply, "text"));
    else if (!toolbox_is_ready(run->config->toolbox))
        run->step = toolbox_ready_start(run->config->toolbox, THEN(run, step_done));
    else if (state->calls_left)
        run_calls(run);
    else
        take_next_turn(run);
}

void run_advance(void *user) {
    Run *run = user;
    const RunState *state = &run->state;
    if (!state->ended && state->stopping)
        wind_down(run);
    else if (!state->ended)
        work(run);
    children_advance(run);
    clock_advance(run);
    if (state->ended && run->synced > state->ended_place)
        thread_leave(run);
    if (state_is_settled(state) && run_is_synced(run) && children_are_quiet(run))
        registry_retire(run);
}
