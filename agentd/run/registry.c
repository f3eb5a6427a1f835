/* A run is in `by_trace` exactly while it is live, and the registry holds one reference to it for that time.
 * There is at most one live Run for a trace id: a look-up that has read the journal still prefers the live
 * one. A run is active from its start to its `ended` record, and may stay live after that, until its children
 * have been followed or cancelled. */
#include "agentd/run/registry.h"

#include <malloc.h>
#include <sodium.h>

#include "agentd/run/budget.h"
#include "agentd/run/helper.h"
#include "agentd/run/thread.h"
#include "lib/base/log.h"
#include "lib/spec/principal.h"

enum { MAX_CRASHES = 5, SUSPECT_SPREAD_MS = 2000, PARENT_WAIT_MS = 10000, TRIM_AFTER_MS = 500 };

const Map *registry_live_runs(const Agent *agent) {
    return &agent->runs.by_trace;
}

size_t registry_active_count(const Agent *agent) {
    return agent->runs.active;
}

/* Idempotency keys of different callers never meet. */
static char *map_key(const char *caller, const char *key) {
    return key ? xformat("%s\n%s", caller, key) : NULL;
}

Run *registry_live_by_key(const Agent *agent, const char *caller, const char *key) {
    AUTO(char) name = map_key(caller, key);
    return map_get(&agent->runs.by_key, name);
}

void registry_add(Run *run) {
    RunRegistry *runs = &run->agent->runs;
    AUTO(char) key = map_key(run->state.start->caller, run->state.start->key);
    if (key)
        map_put(&runs->by_key, key, run);
    map_put(&runs->by_trace, run->trace_id, run);
    if (run->state.end)
        return;
    run->is_active = true;
    runs->active++;
    thread_join(run);
}

void registry_deactivate(Run *run) {
    run->agent->runs.active -= run->is_active;
    run->is_active = false;
}

static bool is_idle(const RunRegistry *runs) {
    return !json_object_size(runs->by_trace.table);
}

static void trim_memory(void *user) {
    RunRegistry *runs = user;
    timer_clear(&runs->trim);
    if (is_idle(runs)) {
        json_release_spares();
        malloc_trim(0);
    }
}

static void note_stored(RunRegistry *runs, const char *trace_id) {
    if (id_is_valid(trace_id) && strcmp(trace_id, runs->last_stored.text) > 0)
        memcpy(runs->last_stored.text, trace_id, sizeof runs->last_stored.text);
}

void registry_retire(Run *run) {
    RunRegistry *runs = &run->agent->runs;
    note_stored(runs, run->trace_id);
    AUTO(char) key = map_key(run->state.start->caller, run->state.start->key);
    if (key)
        map_remove(&runs->by_key, key);
    map_remove(&runs->by_trace, run->trace_id);
    registry_deactivate(run);
    timer_clear(&run->clock.alarm);
    timer_clear(&run->hold);
    soon_clear(&run->advance);
    run->is_live = false;
    run_release(run);
    if (is_idle(runs) && !runs->trim.source)
        timer_set(&runs->trim, TRIM_AFTER_MS, trim_memory, runs);
}

static void release_hold(void *user) {
    Run *run = user;
    timer_clear(&run->hold);
    run->awaits_parent = false;
    run_changed(run);
}

/* Runs that were at work through several crashes go on at scattered times, so that the next crash is counted
 * mostly against the one that causes it. */
static void hold_if_suspect(Run *run) {
    if (run->is_suspect && run->state.crashes >= 2)
        timer_set(&run->hold, randombytes_uniform(SUSPECT_SPREAD_MS), release_hold, run);
}

void registry_parent_returned(Run *run) {
    run->budget.asked_index = 0; /* the parent may have lost the request, so the run asks again */
    if (run->awaits_parent) {
        release_hold(run);
        hold_if_suspect(run);
    }
    run_changed(run);
}

static Settings *settings_to_resume_with(const Run *run, const json_t *pinned) {
    AUTO(Settings) own = NULL;
    /* Most runs began under the present settings, and thousands may resume, so those share them. */
    bool is_current = text_is(run->state.start->settings, run->config->pinned_hash.text);
    AUTO(Error) err = is_current ? NULL : settings_with_pinned(run->agent->settings, pinned, &own);
    if (err)
        log_warn(run->trace_id, "the run takes the current settings, as its own cannot be read: %s",
                 err->message);
    return helper_settings(own ?: run->agent->settings, run->state.start->helper);
}

typedef struct {
    Op op;
    Agent *agent;
    RunTotals totals;
} Resume;

static void resume_run(const StoredRun *stored, void *user) {
    const Resume *resume = user;
    Agent *agent = resume->agent;
    Run *run = run_from_stored(agent, stored);
    const RunState *state = &run->state;
    run->is_live = true;
    run->config = config_keep(agent->config);
    run->pinned = settings_to_resume_with(run, stored->settings);
    run->only_tools = helper_only_tools(state->start->helper);
    run->clock.base_ms = state->clock_ms;
    run->is_suspect = resume->totals.crashed && !state->running_children && !state_has_questions(state);
    registry_add(run);
    run_changed(run);
    if (state->end || state->stop)
        return;
    log_info(run->trace_id, "run resumed");
    if (run->is_suspect && state->crashes + 1 >= MAX_CRASHES) {
        Error *err = error_new(ERR_FAILED, "%s crashed %d times at the same step of this run", agent->name,
                               MAX_CRASHES);
        run_stop(run,
                 error_remedy(error_code(err, "crash_loop"), "see swarmctl logs; it may need more memory"));
    } else if (principal_of(state->start->caller).kind == PRINCIPAL_PEER) {
        /* Its parent may have been cancelled meanwhile, so the run waits to hear from it. */
        run->awaits_parent = true;
        timer_set(&run->hold, PARENT_WAIT_MS, release_hold, run);
    } else {
        hold_if_suspect(run);
    }
}

static void resume_done(Error *err, json_t *nothing, void *op) {
    op_finish(op, error_wrap(err, "read the journal"), NULL);
}

static void totals_read(Error *err, json_t *nothing, void *user) {
    Resume *resume = user;
    Agent *agent = resume->agent;
    if (err) {
        resume_done(err, NULL, resume);
        return;
    }
    agent->runs.last_number = resume->totals.last_number;
    note_stored(&agent->runs, resume->totals.last_trace_id.text);
    budget_set_spent_today(agent, resume->totals.spent_today_usd);
    store_runs_unsettled_start(agent->store, resume_run, THEN(resume, resume_done));
}

Op *registry_resume_start(Agent *agent, Then then) {
    static const OpType type = {.size = sizeof(Resume)};
    Resume *resume = op_new(&type, then);
    resume->agent = agent;
    store_runs_open_start(agent->store, &resume->totals, THEN(resume, totals_read));
    return &resume->op;
}

void registry_halt(Agent *agent) {
    for (void *first; (first = json_object_iter(agent->runs.by_trace.table));) {
        Run *run = map_pointer(json_object_iter_value(first));
        Op *work;
        LIST_FOREACH(work, &run->op.children, sibling)
            op_cancel(work);
        registry_retire(run);
    }
    timer_clear(&agent->runs.trim);
    threads_forget_idle(agent->threads);
    store_runs_close(agent->store);
}

typedef struct {
    Op op;
    Agent *agent;
    Run **out;
} Find;

static void found(const StoredRun *stored, void *user) {
    Find *find = user;
    AUTO(Run) run = run_from_stored(find->agent, stored);
    *find->out = run_keep(map_get(&find->agent->runs.by_trace, run->trace_id) ?: run);
}

/* It is finished already if there is a `live` run. */
static Find *find_new(Agent *agent, Run *live, Run **out, Then then) {
    static const OpType type = {.size = sizeof(Find)};
    Find *find = op_new(&type, then);
    find->agent = agent;
    find->out = out;
    if (live) {
        *out = run_keep(live);
        op_finish(&find->op, NULL, NULL);
    }
    return find;
}

Op *registry_find_start(Agent *agent, const char *trace_id, Run **out, Then then) {
    Find *find = find_new(agent, map_get(&agent->runs.by_trace, trace_id), out, then);
    /* Ids start with the time, so nearly every new handoff is spared a read of the journal. */
    if (strcmp(trace_id, agent->runs.last_stored.text) > 0)
        op_finish(&find->op, NULL, NULL);
    if (!op_stopped(&find->op))
        store_run_by_trace_start(agent->store, trace_id, found, THEN(find, op_forward));
    return &find->op;
}

Op *registry_find_by_key_start(Agent *agent, const char *caller, const char *key, Run **out, Then then) {
    Find *find = find_new(agent, registry_live_by_key(agent, caller, key), out, then);
    if (!op_stopped(&find->op))
        store_run_by_key_start(agent->store, caller, key, found, THEN(find, op_forward));
    return &find->op;
}
