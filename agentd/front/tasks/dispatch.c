#include "agentd/front/tasks/dispatch.h"

#include "agentd/api/audit.h"
#include "agentd/front/tasks/catalog.h"
#include "agentd/front/tasks/worker_client.h"
#include "agentd/front/users.h"
#include "agentd/store/journal.h"
#include "agentd/tasks/work.h"
#include "lib/base/redact.h"

enum { RETRY_MS = 200 };

typedef struct {
    Sheet sheet;
    Op *waiting; /* for its agent: a stop cuts that short */
} Dispatch;

#define NEXT(dispatch, done) ((Then){&(dispatch)->sheet.op, (done), (dispatch)})

SheetKind dispatches = {
    .op_type = {.size = sizeof(Dispatch), .clear = sheet_clear},
    .insert_sql =
        "INSERT INTO task_runs (id, task, agent, caller, key, sheet, definition) "
        "VALUES (?1 ->> 'id', ?2 ->> 'name', ?2 ->> 'agent', ?1 ->> 'caller', ?1 ->> 'key', ?1, ?2) "
        "ON CONFLICT (id) DO UPDATE SET sheet = ?1",
    .update_sql = "UPDATE task_runs SET sheet = ?1, status = ?1 ->> '$.work.status', "
                  "settled = ?1 ->> 'settled' WHERE id = ?1 ->> 'id'",
    .load_sql = "SELECT " SHEET_COLUMN " FROM task_runs WHERE id = ?",
};

static bool halted;

bool dispatch_has_ended(const json_t *sheet) {
    return jget(jget(sheet, "work"), "status");
}

const char *dispatch_status(const json_t *sheet) {
    const json_t *work = jget(sheet, "work");
    return jstr(work, "status") ?: json_array_size(jget(work, "questions")) ? "waiting" : "running";
}

static void audit(const Sheet *sheet, const char *who, const char *action, json_t *detail) {
    const json_t *task = jget(sheet->state, "task");
    detail = detail ?: json_object();
    jset(detail, "task", json_share(jget(task, "name")));
    audit_note(who, action, jstr(task, "agent"), sheet_id(sheet), detail);
}

static void settle(Dispatch *dispatch) {
    jset(dispatch->sheet.state, "settled", json_integer(clock_unix_ms()));
    sheet_save(&dispatch->sheet, sheet_retire);
}

static void chain_moved_on(Error *err, json_t *next, void *self) {
    Dispatch *dispatch = self;
    json_t *state = dispatch->sheet.state;
    jset(state, "next", json_share(jget(next, "id")));
    jset(state, "next_error", err ? error_to_json(err) : NULL);
    if (next && jget(state, "stop"))
        dispatch_stop(jstr(next, "id"), jstr(state, "stopped_by"));
    error_free(err);
    json_decref(next);
    if (!op_stopped(&dispatch->sheet.op))
        settle(dispatch);
}

static Error *check_chain(const json_t *state, const char *name) {
    const json_t *task = catalog_find(name);
    if (jget(state, "stop"))
        return error_from_json(ERR_CANCELLED, jget(state, "stop"));
    if (task && !users_may_use(jstr(state, "caller"), jstr(task, "agent")))
        return error_new(ERR_FORBIDDEN, "%s may no longer use %s", jstr(state, "caller"),
                         jstr(task, "agent"));
    return NULL;
}

/* The key makes it the same run, however often a crash brings us back here. */
static void continue_chain(Dispatch *dispatch) {
    const json_t *state = dispatch->sheet.state;
    json_t *then = json_copy(jget(state, "then")), *chain = json_copy(jget(state, "chain")) ?: json_object();
    jset(chain, jstr(jget(state, "task"), "name"), json_share(jget(state, "id")));
    AUTO(json_t) wish = json_pack("{s:O, s:O, s:O*, s:O, s:o, s:o}", "name", json_array_get(then, 0),
                                  "caller", jget(state, "caller"), "yolo", jget(state, "yolo"), "key",
                                  jget(state, "id"), "then", then, "chain", chain);
    json_array_remove(then, 0);
    Error *err = check_chain(state, jstr(wish, "name"));
    if (err)
        chain_moved_on(err, NULL, dispatch);
    else
        dispatch_start(wish, NULL, NEXT(dispatch, chain_moved_on));
}

static void advance(void *self);

static void rested(Error *err, json_t *nothing, void *self) {
    error_free(err);
    advance(self);
}

static bool will_pass(const Error *err) {
    return err->kind != ERR_NOT_FOUND && err->kind != ERR_INVALID && err->kind != ERR_TOO_LARGE;
}

static void agent_answered(Error *taken, json_t *work, void *self) {
    Dispatch *dispatch = self;
    AUTO(Error) err = taken;
    json_t *state = dispatch->sheet.state;
    dispatch->waiting = NULL;
    if (op_stopped(&dispatch->sheet.op) || (err && will_pass(err))) {
        json_decref(work);
        dispatch->waiting = op_sleep(error_is(err, ERR_CANCELLED) ? 0 : RETRY_MS, NEXT(dispatch, rested));
        return;
    }
    if (err) {
        work = json_copy(jget(state, "work")) ?: json_object();
        json_object_update_new(work, json_pack("{s:s, s:o, s:I, s:[]}", "status", "failed", "error",
                                               error_to_json(err), "ended_ms", (json_int_t)clock_unix_ms(),
                                               "questions"));
    }
    jset(state, "work", json_incref(work));
    if (dispatch_has_ended(state))
        audit(&dispatch->sheet, jstr(state, "caller"), "task.end",
              json_pack("{s:O, s:O*}", "status", jget(work, "status"), "error", jget(work, "error")));
    json_decref(work);
    sheet_save(&dispatch->sheet, advance);
}

static void advance(void *self) {
    Dispatch *dispatch = self;
    const json_t *state = dispatch->sheet.state, *work = jget(state, "work");
    dispatch->waiting = NULL;
    if (op_stopped(&dispatch->sheet.op))
        return;
    if (jstr_is(work, "status", "completed") && json_array_size(jget(state, "then"))) {
        continue_chain(dispatch);
    } else if (dispatch_has_ended(state)) {
        settle(dispatch);
    } else {
        AUTO(json_t) order = json_pack("{s:O, s:O*, s:O, s:O*, s:O*, s:I}", "id", jget(state, "id"), "task",
                                       work ? NULL : jget(state, "task"), "caller", jget(state, "caller"),
                                       "yolo", jget(state, "yolo"), "stop", jget(state, "stop"), "after",
                                       (json_int_t)jint(work, "version"));
        dispatch->waiting =
            order_start(jstr(jget(state, "task"), "agent"), "follow", order, NEXT(dispatch, agent_answered));
    }
}

void dispatch_begin(Sheet *sheet) {
    audit(sheet, jstr(sheet->state, "caller"), "task.start", NULL);
    sheet_save(sheet, advance);
}

void dispatch_stop(const char *id, const char *who) {
    Dispatch *dispatch = map_get(&dispatches.live, id);
    json_t *state = dispatch ? dispatch->sheet.state : NULL;
    if (!jget(state, "version") || jget(state, "stop") || jget(state, "settled"))
        return;
    AUTO(Error) why = error_new(ERR_CANCELLED, "stopped by %s", strchr(who, ':') + 1);
    jset(state, "stop", error_to_json(why));
    jset(state, "stopped_by", json_text(who));
    audit(&dispatch->sheet, who, "task.stop", NULL);
    sheet_save(&dispatch->sheet, NULL);
    if (dispatch->waiting)
        op_cancel(dispatch->waiting);
}

static json_t *steps_of(const json_t *sheet) {
    json_t *steps = json_array();
    EACH_ITEM(jget(jget(sheet, "task"), "steps"), defined) {
        json_t *step = json_copy(defined);
        json_object_update_new(step, work_progress(jget(sheet, "work"), defined_index));
        json_array_append_new(steps, step);
    }
    return steps;
}

json_t *dispatch_object(const json_t *sheet) {
    const json_t *work = jget(sheet, "work"), *task = jget(sheet, "task");
    const char *status = dispatch_status(sheet);
    json_t *outputs = json_array(), *files = json_array();
    EACH_ITEM(text_is(status, "completed") ? jget(work, "files") : NULL, file) {
        json_array_append(outputs, jget(file, "path"));
        json_array_append(files, file);
    }
    int64_t started = jint(sheet, "started_ms"), ended = jint_or(work, "ended_ms", clock_unix_ms());
    AUTO(json_t) object =
        json_pack("{s:O, s:O, s:O, s:s, s:O?, s:o, s:o, s:o, s:o, s:O, s:O, s:O?, s:s, s:I, s:O}",    //
                  "id", jget(sheet, "id"), "task", jget(task, "name"), "agent", jget(task, "agent"),  //
                  "status", status, "error", jget(work, "error"), "outputs", outputs, "files", files, //
                  "steps", steps_of(sheet), "questions", json_share(jget(work, "questions")) ?: json_array(),
                  "caller", jget(sheet, "caller"), "thread_id", jget(sheet, "id"), "model",
                  jget(work, "model"), "started_at", time_text(started).text, "duration_ms",
                  (json_int_t)MAX(ended - started, 0), "version", jget(sheet, "version"));
    static const char *const passed[] = {"materials_from", "inputs", "unlisted_inputs",
                                         "then",           "next",   "next_error"};
    for (size_t i = 0; i < COUNT(passed); i++)
        jset(object, passed[i], json_share(jget(sheet, passed[i])));
    return redact_json(object);
}

typedef struct {
    Op op;
    int64_t before_ms, count;
    json_t *order;
} Pruning;

static void find_old_run(Pruning *pruning);

static void run_discarded(Error *err, json_t *result, void *self) {
    Pruning *pruning = self;
    json_decref(result);
    if (err || op_stopped(&pruning->op)) {
        op_finish(&pruning->op, err, NULL);
        return;
    }
    pruning->count++;
    journal_write("DELETE FROM task_runs WHERE id = ?", "s", jstr(pruning->order, "id"));
    find_old_run(pruning);
}

static void old_run_found(Error *err, json_t *rows, void *self) {
    Pruning *pruning = self;
    json_decref(pruning->order);
    pruning->order = json_share(json_array_get(rows, 0));
    json_decref(rows);
    if (!pruning->order || op_stopped(&pruning->op))
        op_finish(&pruning->op, err, json_integer(pruning->count));
    else if (order_can_reach(jstr(pruning->order, "agent")))
        order_start(jstr(pruning->order, "agent"), "discard", pruning->order, THEN(pruning, run_discarded));
    else
        run_discarded(NULL, NULL, pruning);
}

/* A chain that is under way keeps the runs that its later Tasks draw on. */
static void find_old_run(Pruning *pruning) {
    journal_query_start(
        THEN(pruning, old_run_found),
        "SELECT id, agent FROM task_runs WHERE settled < ? AND id NOT IN (SELECT value FROM "
        "task_runs AS live, json_each(live.sheet, '$.chain') WHERE live.settled IS NULL) LIMIT 1",
        "i", pruning->before_ms);
}

static void pruning_clear(void *self) {
    json_decref(((Pruning *)self)->order);
}

Op *dispatch_prune_start(int64_t before_ms, Then then) {
    static const OpType type = {.size = sizeof(Pruning), .clear = pruning_clear};
    Pruning *pruning = op_new(&type, then);
    pruning->before_ms = before_ms;
    find_old_run(pruning);
    return &pruning->op;
}

static void resume(Error *err, json_t *results, void *op) {
    EACH_ITEM(json_array_get(results, 0), row)
        advance(sheet_new(&dispatches, json_incref(jget(row, "sheet"))));
    json_decref(results);
    op_finish(op, error_wrap(err, "read the journal"), NULL);
}

Op *tasks_resume_start(Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then), *all = op_all(true, (Then){op, resume, op});
    journal_query_start(op_all_slot(all), "SELECT " SHEET_COLUMN " FROM task_runs WHERE settled IS NULL", "");
    catalog_load_start(op_all_slot(all));
    work_resume_start(op_all_slot(all));
    return op;
}

void tasks_halt(void) {
    halted = true;
    sheets_halt(&dispatches);
    work_halt();
}

bool tasks_are_halted(void) {
    return halted;
}
