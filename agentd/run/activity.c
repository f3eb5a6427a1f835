#include "agentd/run/activity.h"

#include "agentd/run/registry.h"
#include "agentd/store/journal.h"

enum { GATHER_MS = 150 };

static LIST_HEAD(, Watcher) watchers;
static Timer gathering;
static json_t *handoffs_begun; /* by agent, while anyone has been watching */

void activity_watch(Watcher *watcher, Callback *callback, void *user) {
    *watcher = (Watcher){.callback = callback, .user = user};
    handoffs_begun = handoffs_begun ?: json_object();
    LIST_INSERT_HEAD(&watchers, watcher, link);
}

void activity_unwatch(Watcher *watcher) {
    LIST_REMOVE(watcher, link);
    if (!LIST_EMPTY(&watchers))
        return;
    timer_clear(&gathering);
    json_decref(MOVE(handoffs_begun));
}

static void tell_watchers(void *unused) {
    timer_clear(&gathering);
    Watcher *watcher;
    LIST_FOREACH(watcher, &watchers, link)
        watcher->callback(watcher->user);
}

void activity_changed(void) {
    if (!LIST_EMPTY(&watchers) && !gathering.source)
        timer_set(&gathering, GATHER_MS, tell_watchers, NULL);
}

static void count_one(json_t *counts, const char *agent) {
    jset(counts, agent, json_integer(jint(counts, agent) + 1));
}

void activity_note_record(const json_t *record) {
    if (handoffs_begun && jstr_is(record, "type", "child_started"))
        count_one(handoffs_begun, jstr(record, "agent"));
    activity_changed();
}

static json_t *handoff_counts(const json_t *active) {
    json_t *counts = json_object();
    EACH_MEMBER(jget(config_current()->spec, "peers"), name, peer)
        jset(counts, name,
             json_pack("{s:I, s:I}", "active", (json_int_t)jint(active, name), "total",
                       (json_int_t)jint(handoffs_begun, name)));
    return counts;
}

/* Differs whenever GET /status would, but for its counts and sizes. */
static json_t *state_stamp(void) {
    const Config *config = config_current();
    AUTO(json_t) parts =
        json_pack("[O?, O?, b, O?]", jget(config->spec, "hash"), jget(config->spec, "chosen_model"),
                  journal_fault() != NULL, toolbox_missing(config->toolbox));
    AUTO(char) text = json_compact(parts);
    return json_string(id_hash_text(text).text);
}

json_t *activity_summary(RunCondition *is_visible, const void *argument) {
    AUTO(json_t) active = json_object();
    json_t *questions = json_array();
    json_int_t waiting = 0;
    EACH_ENTRY(Run, registry_live_runs(), run) {
        const Child *child;
        TAILQ_FOREACH(child, &run->state.children, link)
            if (!child->ended)
                count_one(active, child->agent);
        if (!text_is(state_status(&run->state), "waiting"))
            continue;
        waiting++;
        EACH_MEMBER(is_visible(run, argument) ? run->state.questions : NULL, id, question)
            json_array_append_new(questions, json_string(id));
    }
    return json_pack("{s:s, s:o, s:I, s:I, s:o, s:o}", "agent", config_agent_name(), "state", state_stamp(),
                     "active_runs", (json_int_t)registry_active_count(), "waiting_runs", waiting, "questions",
                     questions, "handoffs", handoff_counts(active));
}
