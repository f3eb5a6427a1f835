#include "agentd/run/child.h"

#include "agentd/run/budget.h"
#include "agentd/run/clock.h"
#include "agentd/run/events.h"
#include "agentd/run/live_text.h"
#include "agentd/run/question.h"
#include "agentd/run/thread.h"
#include "agentd/store/journal.h"
#include "lib/base/log.h"

static json_t *chain_to_here(const Run *run) {
    json_t *chain = json_copy(jget(run->state.accepted, "chain")) ?: json_array();
    json_array_append_new(chain, json_string(config_agent_name()));
    return chain;
}

static Error *too_deep(const json_t *chain, const char *agent) {
    AUTO_BUF path = {0};
    EACH_ITEM(chain, name)
        buf_printf(&path, "%s -> ", json_string_value(name));
    return error_code(error_new(ERR_FAILED,
                                "the handoff %s%s would pass the limit max_depth. Do this work yourself.",
                                buf_text(&path), agent),
                      "max_depth");
}

static json_t *limits_for(const Run *run, const Handoff *handoff, int64_t depth_left) {
    json_t *limits = budget_left(run);
    uint64_t time_left = clock_left_for_child(run);
    bool shared = jbool(jget(run->state.accepted, "limits"), "shared") || handoff->background ||
                  handoff->beside_others || run->state.running_children;
    jset(limits, "max_depth", json_integer(depth_left));
    jset(limits, "timeout_ms", time_left ? json_integer((json_int_t)time_left) : NULL);
    jset(limits, "shared", shared ? json_true() : NULL);
    return limits;
}

/* The body of its POST /invoke. */
static json_t *request_for(const Run *run, const Handoff *handoff, json_t *chain, int64_t depth_left) {
    const json_t *accepted = run->state.accepted;
    json_t *request =
        json_pack("{s:O, s:O*, s:s, s:O*}", "message", handoff->message, "context", handoff->context,
                  "parent_trace_id", run->trace_id, "yolo", jget(accepted, "yolo"));
    jset(request, "tree",
         json_pack("{s:s, s:O, s:o, s:o}", "root_trace_id", jstr_or(accepted, "root_trace_id", run->trace_id),
                   "chain", chain, "scope", question_scope(run), "limits",
                   limits_for(run, handoff, depth_left)));
    jset(jget(request, "tree"), "helper", json_share(handoff->helper));
    if (handoff->conversation) {
        jset(request, "conversation", json_share(handoff->conversation));
        jset(request, "thread_id", json_string(id_hash_text(thread_key(run)).text));
    }
    return request;
}

/* What names a remote agent in the journal, where its URL, which may hold a key, does not belong. */
static json_t *remote_of(const Run *run, const Handoff *handoff) {
    const json_t *peer = jget(jget(run->config->spec, "peers"), handoff->agent);
    const char *url = handoff->remote_url ?: jbool(peer, "a2a") ? jstr(peer, "url") : NULL;
    return url ? json_string(id_hash_text(url).text) : NULL;
}

static void save_background(const Run *run, const Child *child) {
    if (!jstr(child->started, "background") || !run->is_live)
        return;
    AUTO(json_t) summary = child_summary(run, child);
    jset(summary, "parent", json_string(run->trace_id));
    journal_write("INSERT INTO background VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET body = ?4",
                  "sisj", child->trace_id, run->number, jstr(child->started, "background"), summary);
}

Error *child_start(Run *run, const Handoff *handoff, Child **out) {
    if ((*out = map_get(&run->state.children_by_key, handoff->key)))
        return NULL;
    if (!run->is_live || run->state.stopping)
        return error_new(ERR_CANCELLED, "cancelled");
    /* An agent that takes the conversation over stands in this run's place, not below it; a helper goes no
     * deeper. */
    int64_t depth_left =
        jint(jget(run->state.accepted, "limits"), "max_depth") - !(handoff->conversation || handoff->helper);
    AUTO(json_t) chain = chain_to_here(run);
    bool is_too_deep = depth_left < 0 && !handoff->remote_url; /* a tool is no level of the tree */
    Error *err = is_too_deep ? too_deep(chain, handoff->agent) : budget_check(run);
    if (err)
        return err;
    log_info(run->trace_id, "handoff to %s", handoff->agent);
    run_append(run, RECORD("child_started", "s:s, s:s, s:s, s:s*, s:o*, s:o", "child", id_new().text, "key",
                           handoff->key, "agent", handoff->agent, "background",
                           handoff->background ? thread_key(run) : NULL, "remote", remote_of(run, handoff),
                           "request", request_for(run, handoff, chain, depth_left)));
    *out = TAILQ_LAST(&run->state.children, Children);
    save_background(run, *out);
    return NULL;
}

static const json_t *outcome_of(const Child *child) {
    return jget(jget(child->ended, "event"), "run");
}

Error *child_error(const Child *child) {
    const json_t *outcome = outcome_of(child);
    if (outcome && !jget(outcome, "error"))
        return NULL;
    const json_t *error = child->stop ?: outcome ? jget(outcome, "error") : jget(child->ended, "error");
    bool cancelled = jstr_is(error, "code", "cancelled");
    return error_wrap(error_from_json(ERR_FAILED, error), cancelled ? "agent %s" : "agent %s failed",
                      child->agent);
}

typedef struct Waiting {
    Op op;
    LIST_ENTRY(Waiting) link;
} Waiting;

static void tell_waiters(const Child *child) {
    Waiting *waiting;
    LIST_FOREACH(waiting, &child->waiters, link) {
        Error *err = child_error(child);
        op_finish(&waiting->op, err, err ? NULL : json_incref(jget(outcome_of(child), "result")));
    }
}

static void waiting_clear(void *self) {
    LIST_REMOVE((Waiting *)self, link);
}

Op *child_wait_start(Child *child, Then then) {
    static const OpType type = {.size = sizeof(Waiting), .clear = waiting_clear};
    Waiting *waiting = op_new(&type, then);
    LIST_INSERT_HEAD(&child->waiters, waiting, link);
    if (child->ended)
        tell_waiters(child);
    return &waiting->op;
}

void child_stop(Run *run, const Child *child, Error *why) {
    if (!child->ended && !child->stop)
        run_append(run,
                   RECORD("child_stop", "s:s, s:o", "child", child->trace_id, "error", error_to_json(why)));
    error_free(why);
}

static json_t *output_so_far(const Run *run, const Child *child) {
    AUTO_BUF text = {0};
    buf_add(&text, json_string_value(child->last_text), json_string_length(child->last_text));
    const LiveText *live;
    TAILQ_FOREACH(live, &run->live_texts, link)
        if (text_is(live->trace_id, child->trace_id) && *live->id != REASONING_MARK)
            buf_printf(&text, "%s%s", text.length ? "\n\n" : "", buf_text(&live->text));
    return json_textn(buf_text(&text), text.length);
}

json_t *child_summary(const Run *run, const Child *child) {
    AUTO(Error) err = child->ended ? child_error(child) : NULL;
    const char *status = !child->ended ? "running" : !err ? "completed" : child->stop ? "stopped" : "failed";
    json_t *output =
        child->ended && !err ? json_incref(jget(outcome_of(child), "result")) : output_so_far(run, child);
    return json_pack("{s:s, s:s, s:O, s:s, s:o, s:s*}", "task_id", child->trace_id, "agent", child->agent,
                     "task", jget(jget(child->started, "request"), "message"), "status", status, "output",
                     output, "error", err ? err->message : NULL);
}

/* Takes `record`. */
static void record_end(Run *run, Child *child, json_t *record) {
    live_texts_drop(run, child);
    run_append(run, record);
    save_background(run, child);
    if (child->ended) /* not so in a run that has been halted */
        tell_waiters(child);
}

static json_t *closing_event(const json_t *opening, const json_t *error) {
    const char *agent = jstr(opening, "agent"), *trace_id = jstr(opening, "trace_id");
    const char *status = jstr_is(error, "code", "cancelled") ? "cancelled" : "failed";
    if (jstr_is(opening, "type", "CUSTOM"))
        return event_custom("answer", agent, trace_id,
                            json_pack("{s:O}", "id", jget(jget(opening, "value"), "id")));
    if (jstr_is(opening, "type", "STEP_STARTED"))
        return event_new("STEP_FINISHED", agent, trace_id,
                         json_pack("{s:O, s:O, s:s}", "stepName", jget(opening, "stepName"), "child_trace_id",
                                   jget(opening, "child_trace_id"), "status", status));
    AUTO(json_t) object = json_copy(jget(opening, "run"));
    jset(object, "status", json_string(status));
    jset(object, "error", json_share(error));
    return event_of_end(object);
}

/* Each start event gets its end, innermost first, though the child will not be heard from again. */
static void close_open_events(Run *run, const Child *child, const json_t *error) {
    AUTO(json_t) openings = json_array();
    EACH_MEMBER(child->open, key, opening)
        json_array_append(openings, opening);
    for (size_t i = json_array_size(openings); i--;)
        run_append(run, RECORD("relay", "s:s, s:o", "child", child->trace_id, "event",
                               closing_event(json_array_get(openings, i), error)));
}

void child_finish(Run *run, Child *child, json_t *event) {
    json_t *record = RECORD("child_ended", "s:s, s:O*, s:O*", "child", child->trace_id, "conversation",
                            jget(event, "conversation"), "handoff_to", jget(event, "handoff_to"));
    json_object_del(event, "conversation");
    jset(record, "event", json_incref(event));
    record_end(run, child, record);
}

void child_give_up(Run *run, Child *child, Error *why, bool may_be_running) {
    AUTO(json_t) error = error_to_json(why);
    log_warn(run->trace_id, "gave up on the handoff to %s: %s", child->agent, why->message);
    error_free(why);
    close_open_events(run, child, error);
    record_end(run, child,
               RECORD("child_ended", "s:s, s:O, s:b", "child", child->trace_id, "error", error, "loose",
                      may_be_running));
}
