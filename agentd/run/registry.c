#include "agentd/run/registry.h"

#include <malloc.h>

#include <sodium.h>

#include "agentd/run/budget.h"
#include "agentd/run/clock.h"
#include "agentd/run/helper.h"
#include "agentd/run/thread.h"
#include "agentd/store/journal.h"
#include "agentd/store/run_table.h"
#include "lib/base/log.h"

enum {
    MAX_CRASHES = 5,
    SUSPECT_SPREAD_MS = 2000,
    PARENT_WAIT_MS = 10000,
    TRIM_AFTER_MS = 500,
};

const Map *(registry_live_runs)(const Agent *agent) {
    return &agent->runs.by_trace;
}

size_t(registry_active_count)(const Agent *agent) {
    return agent->runs.active;
}

#define live (agent_temporary()->runs)

static char *scoped_key(const char *caller, const char *key) {
    return key ? xformat("%s\n%s", caller, key) : NULL;
}

static char *key_of(const Run *run) {
    return scoped_key(jstr(run->state.accepted, "caller"), jstr(run->state.accepted, "key"));
}

Run *(registry_live_by_key)(const Agent *agent, const char *caller, const char *key) {
    AUTO(char) scoped = scoped_key(caller, key);
    return map_get(&live.by_key, scoped);
}

static void enlist(Run *run) {
    AUTO(char) key = key_of(run);
    if (key)
        map_put(&live.by_key, key, run);
    map_put(&live.by_trace, run->trace_id, run);
    if (run->state.ended)
        return;
    run->is_active = true;
    live.active++;
    thread_join(run);
}

void registry_deactivate(Run *run) {
    live.active -= run->is_active;
    run->is_active = false;
}

static void give_memory_back(void *unused) {
    timer_clear(&live.trim);
    if (!json_object_size(live.by_trace.table)) {
        json_release_spares();
        malloc_trim(0);
    }
}

static void note_stored(const char *trace_id) {
    if (id_is_valid(trace_id) && strcmp(trace_id, live.last_stored.text) > 0)
        memcpy(live.last_stored.text, trace_id, sizeof live.last_stored.text);
}

void registry_retire(Run *run) {
    note_stored(run->trace_id);
    AUTO(char) key = key_of(run);
    if (key)
        map_remove(&live.by_key, key);
    map_remove(&live.by_trace, run->trace_id);
    registry_deactivate(run);
    timer_clear(&run->clock.alarm);
    timer_clear(&run->hold);
    soon_clear(&run->advance);
    run->is_live = false;
    run_release(run);
    if (!json_object_size(live.by_trace.table) && !live.trim.source)
        timer_set(&live.trim, TRIM_AFTER_MS, give_memory_back, NULL);
}

static Error *check_room(const Config *config, const json_t *accepted) {
    int64_t most = config->effective->limits.max_concurrent_runs;
    if ((int64_t)live.active >= most)
        return error_remedy(error_code(error_new(ERR_BUSY, "%s is at its limit of %lld concurrent runs",
                                                 config_agent_name(), (long long)most),
                                       "max_concurrent_runs"),
                            "try again soon, or raise limits.max_concurrent_runs");
    return error_copy(journal_fault())
               ?: thread_check_free(jstr(accepted, "caller"), jstr(accepted, "thread_id"));
}

Error *registry_accept(json_t *accepted, Run **out) {
    AUTO(json_t) fields = accepted;
    Config *config = config_current();
    Error *err = check_room(config, accepted);
    if (err)
        return err;
    json_t *settings = helper_narrow(json_share(config->settings), accepted);
    const json_t *model = jget(settings, "model");
    json_t *record =
        RECORD("accepted", "s:O, s:s", "model", jget(model, "label"), "settings", config->pinned_hash.text);
    json_object_update(record, accepted);
    if (!jget(record, "trace_id"))
        jset(record, "trace_id", json_string_nocheck(id_new().text));
    jset(record, "scripted", jstr_is(model, "protocol", "scripted") ? json_true() : NULL);
    jset(record, "limits", budget_limits_for(jget(config->settings, "limits"), jget(accepted, "limits")));

    Run *run = run_new(++live.last_number);
    run->is_live = true;
    run->config = config_keep(config);
    run->settings = settings;
    run->trace_id = jstr(record, "trace_id");
    run_table_add(run->number, record);
    run_append(run, record);
    enlist(run);
    log_info(run->trace_id, "run started by %s", jstr(record, "caller"));
    *out = run;
    return NULL;
}

static void release_hold(void *user) {
    Run *run = user;
    timer_clear(&run->hold);
    run->awaits_parent = false;
    run_changed(run);
}

/* Runs that were at work through several crashes go on at scattered times, so that the next crash falls
 * mostly on the one that causes it. */
static void hold_if_suspect(Run *run) {
    if (run->is_suspect && run->state.crashes >= 2)
        timer_set(&run->hold, randombytes_uniform(SUSPECT_SPREAD_MS), release_hold, run);
}

void registry_parent_returned(Run *run) {
    run->budget.asked_place = 0; /* it may have lost the request */
    if (run->awaits_parent) {
        release_hold(run);
        hold_if_suspect(run);
    }
    run_changed(run);
}

static void resume(Run *run, const json_t *pinned) {
    const RunState *state = &run->state;
    run->is_live = true;
    run->config = config_keep(config_current());
    run->settings = helper_narrow(config_settings_as_pinned(run->config, pinned), state->accepted);
    run->clock.base_ms = state->clock_ms;
    run->is_suspect = live.after_crash && !state->running_children && !json_object_size(state->questions);
    enlist(run);
    run_changed(run);
    if (state->ended || state->stopping)
        return;
    log_info(run->trace_id, "run resumed");
    if (run->is_suspect && state->crashes + 1 >= MAX_CRASHES) {
        Error *err = error_new(ERR_FAILED, "%s crashed %d times at the same step of this run",
                               config_agent_name(), MAX_CRASHES);
        run_stop(run,
                 error_remedy(error_code(err, "crash_loop"), "see swarmctl logs; it may need more memory"));
    } else if (text_after(jstr(state->accepted, "caller"), "peer:")) {
        /* Its parent may have been cancelled meanwhile: let it speak first. */
        run->awaits_parent = true;
        timer_set(&run->hold, PARENT_WAIT_MS, release_hold, run);
    } else {
        hold_if_suspect(run);
    }
}

static void opened(Error *err, json_t *results, void *op) {
    AUTO(json_t) owned = results;
    const json_t *facts = json_array_get(json_array_get(results, 0), 0), *rows = json_array_get(results, 1);
    live.last_number = jint(facts, "last_number");
    note_stored(jstr(facts, "last_trace_id"));
    live.after_crash = jint(facts, "crashed");
    budget_set_spent_today(agent_temporary(), jnum(facts, "spent_today"));
    for (size_t at = 0; at < json_array_size(rows);) {
        const json_t *pinned = jget(json_array_get(rows, at), "settings");
        resume(run_from_rows(rows, &at), pinned);
    }
    op_finish(op, error_wrap(err, "read the journal"), NULL);
}

Op *registry_resume_start(Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then), *all = op_all(true, (Then){op, opened, op});
    run_table_open_start(op_all_slot(all));
    run_table_unsettled_start(op_all_slot(all));
    return op;
}

void registry_halt(void) {
    for (void *first; (first = json_object_iter(live.by_trace.table));) {
        Run *run = map_pointer(json_object_iter_value(first));
        Op *work;
        LIST_FOREACH(work, &run->op.children, sibling)
            op_cancel(work);
        registry_retire(run);
    }
    timer_clear(&live.trim);
    thread_forget_all();
    run_table_close();
}

typedef struct {
    Op op;
    Run **out;
} Find;

static void found_rows(Error *err, json_t *rows, void *user) {
    Find *find = user;
    AUTO(json_t) owned = rows;
    if (json_array_size(rows)) {
        AUTO(Run) stored = run_from_rows(rows, &(size_t){0});
        *find->out = run_keep(map_get(&live.by_trace, stored->trace_id) ?: stored);
    }
    op_finish(&find->op, err, NULL);
}

static Find *find_new(Run *known, Run **out, Then then) {
    static const OpType type = {.size = sizeof(Find)};
    Find *find = op_new(&type, then);
    find->out = out;
    if (known) {
        *out = run_keep(known);
        op_finish(&find->op, NULL, NULL);
    }
    return find;
}

Op *(registry_find_start)(Agent *agent, const char *trace_id, Run **out, Then then) {
    Find *find = find_new(map_get(&live.by_trace, trace_id), out, then);
    if (strcmp(trace_id, live.last_stored.text) >
        0) /* as for nearly every handoff, since ids start with the time */
        op_finish(&find->op, NULL, NULL);
    if (!op_stopped(&find->op))
        run_table_by_trace_start(trace_id, THEN(find, found_rows));
    return &find->op;
}

Op *(registry_find_by_key_start)(Agent *agent, const char *caller, const char *key, Run **out, Then then) {
    Find *find = find_new(registry_live_by_key(agent, caller, key), out, then);
    if (!op_stopped(&find->op))
        run_table_by_key_start(caller, key, THEN(find, found_rows));
    return &find->op;
}
