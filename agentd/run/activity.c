#include "agentd/run/activity.h"

#include "agentd/run/registry.h"
#include "agentd/run/waiting.h"

enum { NOTIFY_DELAY_MS = 150 };

void activity_watch(Agent *agent, Watcher *watcher, Callback *callback, void *user) {
    Activity *activity = &agent->activity;
    *watcher = (Watcher){.callback = callback, .user = user};
    activity->handoffs_begun = activity->handoffs_begun ?: json_object();
    LIST_INSERT_HEAD(&activity->watchers, watcher, link);
}

void activity_unwatch(Agent *agent, Watcher *watcher) {
    Activity *activity = &agent->activity;
    LIST_REMOVE(watcher, link);
    if (!LIST_EMPTY(&activity->watchers))
        return;
    timer_clear(&activity->delay);
    json_decref(MOVE(activity->handoffs_begun));
}

static void notify_watchers(void *user) {
    Activity *activity = user;
    timer_clear(&activity->delay);
    Watcher *watcher;
    LIST_FOREACH(watcher, &activity->watchers, link)
        watcher->callback(watcher->user);
}

void activity_changed(Agent *agent) {
    Activity *activity = &agent->activity;
    if (!LIST_EMPTY(&activity->watchers) && !activity->delay.source)
        timer_set(&activity->delay, NOTIFY_DELAY_MS, notify_watchers, activity);
}

static void count_one(json_t *counts, const char *agent) {
    jset(counts, agent, json_integer(jint(counts, agent) + 1));
}

void activity_note_record(Agent *agent, const Record *record) {
    if (agent->activity.handoffs_begun && record->type == RECORD_CHILD_STARTED)
        count_one(agent->activity.handoffs_begun, record->child_start.agent);
    activity_changed(agent);
}

static json_t *handoff_counts(const Agent *agent, const json_t *active) {
    json_t *counts = json_object();
    EACH_OF(agent->spec->peers, peer)
        jset(counts, peer->name,
             json_pack("{s:I, s:I}", "active", (json_int_t)jint(active, peer->name), "total",
                       (json_int_t)jint(agent->activity.handoffs_begun, peer->name)));
    return counts;
}

/* Differs whenever GET /status would, but for its counts and sizes. */
static json_t *status_hash(const Agent *agent) {
    AUTO(json_t) parts =
        json_pack("[s?, I, b, O?]", agent->spec->hash, (json_int_t)agent->specs_applied,
                  store_fault(agent->store) != NULL, toolbox_missing(agent->config->toolbox));
    AUTO(char) text = json_compact(parts);
    return json_string(id_hash_text(text).text);
}

json_t *activity_summary(const Agent *agent, RunCondition *is_visible, const void *argument) {
    AUTO(json_t) active = json_object();
    json_t *questions = json_array();
    json_int_t waiting = 0;
    EACH_ENTRY(Run, registry_live_runs(agent), run) {
        const Child *child;
        TAILQ_FOREACH(child, &run->state.children, link)
            if (!child->has_ended)
                count_one(active, child->agent);
        if (run->state.status != RUN_WAITING)
            continue;
        waiting++;
        if (is_visible(run, argument))
            EACH_ENTRY(const Question, &run->state.open_questions, question)
                json_array_append_new(questions, json_string(question->id));
    }
    return json_pack("{s:s, s:o, s:I, s:I, s:o, s:o, s:o}", "agent", agent->name, "state", status_hash(agent),
                     "active_runs", (json_int_t)registry_active_count(agent), "waiting_runs", waiting,
                     "waiting_for", waiting_summary(agent), "questions", questions, "handoffs",
                     handoff_counts(agent, active));
}
