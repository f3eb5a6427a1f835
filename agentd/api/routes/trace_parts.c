#include "agentd/api/routes/trace_parts.h"

#include "agentd/run/registry.h"

typedef struct {
    Op op;
    Request *request;
    RunAction *trace;
    LIST_OF(Run *) runs;
} Search;

typedef struct {
    Op op;
    Run *run;
} TracePart;

static void part_traced(Error *err, json_t *trace, void *user) {
    TracePart *part = user;
    const RunState *state = &part->run->state;
    RunScope top = state_scope(state);
    op_finish(&part->op, err,
              json_pack("{s:o?, s:I, s:{s:s, s:s?, s:s?}}", "trace", trace, "at",
                        (json_int_t)state->started_ms, //
                        "top", "agent", top.agent, "caller", top.caller, "thread_id", top.thread_id));
}

static void add_run(const StoredRun *stored, void *user) {
    Search *search = user;
    Agent *agent = search->request->agent;
    AUTO(Run) run = run_from_stored(agent, stored);
    if (caller_may_see_run(&search->request->caller, run->state.start, agent->name))
        *LIST_ADD(search->runs) = run_keep(map_get(registry_live_runs(agent), run->trace_id) ?: run);
}

static void runs_read(Error *err, json_t *nothing, void *user) {
    static const OpType type = {.size = sizeof(TracePart)};
    Search *search = user;
    json_decref(nothing);
    if (err || op_stopped(&search->op)) {
        op_finish(&search->op, err, NULL);
        return;
    }
    Op *all = op_all(false, THEN(search, op_forward));
    EACH_OF(search->runs, run) {
        TracePart *part = op_new(&type, op_all_slot(all));
        part->run = *run;
        search->trace(search->request, part->run, THEN(part, part_traced));
    }
}

static void search_clear(void *self) {
    Search *search = self;
    EACH_OF(search->runs, run)
        run_release(*run);
    free(search->runs.items);
}

Op *trace_parts_start(Request *request, RunAction *trace, Then then) {
    static const OpType type = {.size = sizeof(Search), .clear = search_clear};
    Search *search = op_new(&type, then);
    search->request = request;
    search->trace = trace;
    store_runs_below_start(request->agent->store, request_trace_id(request).text, add_run,
                           THEN(search, runs_read));
    return &search->op;
}

static void note_descendants(json_t *ids, const json_t *run) {
    EACH_ITEM(jget(run, "children"), child) {
        jset(ids, jstr(child, "trace_id"), json_true());
        note_descendants(ids, child);
    }
}

/* A run, span or gap, with all that it holds. */
static void shift_start(json_t *item, int64_t ms) {
    jset(item, "start_ms", json_integer(jint(item, "start_ms") + ms));
    if (jget(item, "gap"))
        shift_start(jget(item, "gap"), ms);
    EACH_ITEM(jget(item, "spans"), span)
        shift_start(span, ms);
    EACH_ITEM(jget(item, "children"), child)
        shift_start(child, ms);
}

/* Its own record cannot be read, and "running" is the one status that claims no outcome. */
static json_t *unreachable_top(const char *trace_id, const json_t *known) {
    AUTO(json_t) message = json_string("");
    Record accepted = {.type = RECORD_ACCEPTED,
                       .start = {.trace_id = trace_id, .message = message},
                       .at_ms = id_time_ms(trace_id)};
    json_t *top = run_object_from(jstr(known, "agent"), &accepted, NULL);
    json_object_update(top, (json_t *)known);
    json_t *why =
        json_textf("%s is down, so its own steps and its outcome are not known", jstr(known, "agent"));
    json_object_update_new(top,
                           json_pack("{s:i, s:[], s:[], s:{s:i, s:o}}", "start_ms", 0, "spans", "children", //
                                     "gap", "start_ms", 0, "message", why));
    return top;
}

/* Makes the part's run the top's last child. */
static void add_child(json_t *top, const json_t *part, Usage *usage) {
    json_t *run = jget(part, "trace");
    shift_start(run, MAX(jint(part, "at") - id_time_ms(jstr(top, "trace_id")), 0));
    json_object_del(run, "input");
    jset(run, "after_spans", json_integer(0));
    json_array_append(jget(top, "children"), run);
    json_array_extend(jget(top, "questions"), jget(run, "questions"));
    usage_add_json(usage, jget(run, "usage"));
    jset(top, "duration_ms",
         json_integer(MAX(jint(top, "duration_ms"), jint(run, "start_ms") + jint(run, "duration_ms"))));
}

static int earliest_first(const void *a, const void *b) {
    int64_t lead = jint(*(json_t *const *)a, "at") - jint(*(json_t *const *)b, "at");
    return (lead > 0) - (lead < 0);
}

json_t *trace_of_parts(const char *trace_id, json_t *lists) {
    AUTO(json_t) owned = lists;
    AUTO(json_t) covered = json_object();
    AUTO_BUF found = {0};
    EACH_ITEM(lists, list)
        EACH_ITEM(list, part) {
            note_descendants(covered, jget(part, "trace"));
            buf_add(&found, &part, sizeof part);
        }
    json_t **parts = (json_t **)found.data;
    size_t count = found.length / sizeof *parts;
    if (!count)
        return NULL;
    qsort(parts, count, sizeof *parts, earliest_first);
    json_t *top = unreachable_top(trace_id, jget(parts[0], "top"));
    Usage usage = {.cost_unknown = true};
    for (size_t i = 0; i < count; i++)
        if (!jget(covered, jstr(jget(parts[i], "trace"), "trace_id")))
            add_child(top, parts[i], &usage);
    jset(top, "usage", usage_to_json(&usage));
    return top;
}
