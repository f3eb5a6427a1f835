#include "agentd/tasks/work.h"

#include "agentd/run/registry.h"
#include "agentd/store/journal.h"
#include "agentd/tasks/folder.h"
#include "agentd/tasks/log.h"
#include "agentd/tasks/task_state.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { RETRY_PAUSE_MS = 250, LONGEST_PAUSE_MS = 5000, EXCERPT_BYTES = 200 };

typedef struct {
    Sheet sheet;
    Op *activity; /* what a stop cuts short */
    Run *run;     /* of a prompt step */
    Watcher watcher;
    Soon looking;
    Error *stop;
} Work;

#define NEXT(work, done) ((Then){&(work)->sheet.op, (done), (work)})

static void forget_run(Work *work) {
    soon_clear(&work->looking);
    if (work->run)
        run_unwatch(MOVE(work->run), &work->watcher);
}

static void work_clear(void *self) {
    Work *work = self;
    forget_run(work);
    error_free(work->stop);
    sheet_clear(work);
}

static SheetKind works = {
    .op_type = {.size = sizeof(Work), .clear = work_clear},
    .insert_sql = "INSERT OR REPLACE INTO task_work VALUES (?1 ->> 'id', NULL, ?1, ?2)",
    .update_sql = "UPDATE task_work SET sheet = ?1, ended = ?1 ->> 'ended_ms' WHERE id = ?1 ->> 'id'",
    .load_sql = "SELECT " SHEET_COLUMN " FROM task_work WHERE id = ?",
};

static const char *id_of(const Work *work) {
    return sheet_id(&work->sheet);
}

static size_t step_index(const Work *work) {
    return (size_t)jint(work->sheet.state, "step");
}

/* The present step as the Task defines it, and how far it has come. */
static const json_t *step_of(const Work *work) {
    return json_array_get(jget(jget(work->sheet.state, "task"), "steps"), step_index(work));
}

static json_t *progress_of(const Work *work) {
    return jget(work->sheet.state, "progress");
}

static json_t *new_progress(const char *status, int attempts) {
    return json_pack("{s:s, s:i}", "status", status, "attempts", attempts);
}

json_t *work_progress(const json_t *sheet, size_t index) {
    AUTO(char) key = xformat("%zu", index);
    size_t present = (size_t)jint(sheet, "step");
    return json_share(index == present ? jget(sheet, "progress") : jget(jget(sheet, "past"), key))
               ?: index < present ? new_progress("completed", 1)
                                  : new_progress("pending", 0);
}

/* A step that went as most do leaves nothing in the sheet, so that a save costs the same at any step. */
static void go_to_next_step(Work *work) {
    json_t *state = work->sheet.state;
    AUTO(json_t) usual = new_progress("completed", 1);
    AUTO(char) key = xformat("%zu", step_index(work));
    if (!json_equal(progress_of(work), usual))
        jset(jget(state, "past"), key, json_incref(progress_of(work)));
    jset(state, "progress", new_progress("pending", 0));
    jset(state, "step", json_integer(jint(state, "step") + 1));
}

/* Takes `err`. */
static void end(Work *work, Error *err) {
    json_t *state = work->sheet.state;
    const char *status = !err ? "completed" : err->kind == ERR_CANCELLED ? "cancelled" : "failed";
    jset(state, "status", json_string(status));
    jset(state, "error", err ? error_to_json(err) : NULL);
    jset(state, "ended_ms", json_integer(clock_unix_ms()));
    if (err)
        json_array_clear(jget(state, "files"));
    task_log_line(id_of(work), "== %s%s%s", status, err ? ": " : "", err ? err->message : "");
    log_info(id_of(work), "Task %s %s", jstr(jget(state, "task"), "name"), status);
    error_free(err);
    sheet_save(&work->sheet, sheet_retire);
}

static void advance(void *self);

static void paused(Error *err, json_t *nothing, void *self) {
    Work *work = self;
    error_free(err);
    work->activity = NULL;
    if (!op_stopped(&work->sheet.op))
        advance(work);
}

static void pause_before_retry(void *self) {
    Work *work = self;
    uint64_t ms = MIN(RETRY_PAUSE_MS * (uint64_t)jint(progress_of(work), "attempts"), LONGEST_PAUSE_MS);
    work->activity = op_sleep(ms, NEXT(work, paused));
}

static void attempt_ended(Error *taken, json_t *nothing, void *self) {
    Work *work = self;
    AUTO(Error) err = taken;
    work->activity = NULL;
    if (op_stopped(&work->sheet.op))
        return;
    json_t *progress = progress_of(work);
    size_t number = step_index(work) + 1;
    bool cancelled = error_is(err, ERR_CANCELLED);
    bool retries = err && !cancelled && jint(progress, "attempts") <= jint(step_of(work), "retry");
    jset(progress, "status",
         json_string(!err        ? "completed"
                     : cancelled ? "cancelled"
                     : retries   ? "retrying"
                                 : "failed"));
    json_object_del(progress, "error");
    jset(progress, "error", err ? redact_text(err->message) : NULL);
    if (err && !cancelled)
        task_log_line(id_of(work), "== step %zu failed: %s", number, err->message);
    if (retries) {
        sheet_save(&work->sheet, pause_before_retry);
    } else if (cancelled) {
        end(work, MOVE(err));
    } else if (err && !jstr_is(step_of(work), "on_failure", "continue")) {
        bool is_plain = text_is(err->code, "failed");
        end(work,
            error_wrap(is_plain ? error_code(MOVE(err), "step_failed") : MOVE(err), "step %zu", number));
    } else {
        go_to_next_step(work);
        sheet_save(&work->sheet, advance);
    }
}

static void look_at_run(void *self) {
    Work *work = self;
    const RunState *state = &work->run->state;
    if (op_stopped(&work->sheet.op) || !run_is_synced(work->run))
        return;
    AUTO(json_t) object = run_object(state);
    json_t *questions = state->ended ? json_array() : json_incref(jget(object, "questions"));
    bool differs = !json_equal(questions, jget(work->sheet.state, "questions"));
    jset(work->sheet.state, "questions", questions);
    if (!state->ended) {
        if (differs)
            sheet_save(&work->sheet, NULL);
        return;
    }
    if (json_string_length(jget(object, "result")))
        task_log_line(id_of(work), "%s", jstr(object, "result"));
    ErrorKind kind = jstr_is(object, "status", "cancelled") ? ERR_CANCELLED : ERR_FAILED;
    Error *err = jget(object, "error") ? error_from_json(kind, jget(object, "error")) : NULL;
    forget_run(work);
    attempt_ended(err, NULL, work);
}

static void run_moved(void *self) {
    Work *work = self;
    soon_set(&work->looking, look_at_run, work);
}

static json_t *message_of(const Work *work, const char *folder) {
    const json_t *task = jget(work->sheet.state, "task");
    AUTO(char) outputs = text_list(jget(task, "outputs"));
    return json_textf(
        "%s\n\n[This is a step of the Task \"%s\". Your working folder is %s, and its input files "
        "are under materials/.%s%s%s]",
        jstr(step_of(work), "prompt"), jstr(task, "name"), folder,
        *outputs ? " By the Task's end, these files must be there: " : "", outputs, *outputs ? "." : "");
}

static json_t *first_record(const Work *work) {
    const json_t *state = work->sheet.state, *timeout = jget(step_of(work), "timeout_ms");
    AUTO(char) folder = folder_of(id_of(work));
    return json_pack("{s:O, s:O, s:s, s:o, s:s, s:O, s:O*, s:o*}", "trace_id",
                     jget(progress_of(work), "trace_id"), "caller", jget(state, "caller"), "thread_id",
                     id_of(work), "message", message_of(work, folder), "workdir", folder, "model",
                     jget(state, "model"), "yolo", jget(state, "yolo"), "limits",
                     timeout ? json_pack("{s:O}", "timeout_ms", timeout) : NULL);
}

typedef struct {
    Op op;
    Work *work;
    Run *known;
} Prompting;

/* The run's id was saved before it began, so after a crash it is found again and never starts twice. */
static void run_looked_up(Error *err, json_t *nothing, void *self) {
    Prompting *prompting = self;
    Work *work = prompting->work;
    Run *run = prompting->known;
    op_finish(&prompting->op, NULL, NULL);
    if (!err && !run && !op_stopped(&work->sheet.op))
        err = error_copy(work->stop) ?: registry_accept(first_record(work), &run);
    if (err || op_stopped(&work->sheet.op)) {
        attempt_ended(err, NULL, work);
        return;
    }
    work->run = run;
    run_watch(run, &work->watcher, run_moved, work);
    if (work->stop)
        run_stop(run, error_copy(work->stop));
    run_moved(work);
}

static void prompting_clear(void *self) {
    run_release(((Prompting *)self)->known);
}

static void prompt(Work *work) {
    static const OpType type = {.size = sizeof(Prompting), .clear = prompting_clear};
    Prompting *prompting = op_new(&type, NEXT(work, NULL));
    prompting->work = work;
    registry_find_start(jstr(progress_of(work), "trace_id"), &prompting->known,
                        THEN(prompting, run_looked_up));
}

static void launch(void *self) {
    Work *work = self;
    const json_t *step = step_of(work);
    if (work->stop) {
        attempt_ended(error_copy(work->stop), NULL, work);
    } else if (jget(step, "prompt")) {
        prompt(work);
    } else {
        AUTO(char) folder = folder_of(id_of(work));
        uint64_t ms = (uint64_t)jint(step, "timeout_ms");
        work->activity = op_limit(
            task_log_command_start(id_of(work), jstr(step, "run"), folder, NEXT(work, attempt_ended)), ms,
            error_new(ERR_TIMEOUT, "timed out after %s, and was killed", duration_text(ms).text));
    }
}

/* On disk before it begins, so that a crash cannot hide that a command ran. */
static void begin_attempt(Work *work) {
    const json_t *step = step_of(work);
    json_t *progress = progress_of(work);
    int64_t attempt = jint(progress, "attempts") + 1;
    jset(progress, "status", json_string("running"));
    jset(progress, "attempts", json_integer(attempt));
    jset(progress, "trace_id", jget(step, "prompt") ? json_string(id_new().text) : NULL);
    AUTO(json_t) text = redact_json(jget(step, "run") ?: jget(step, "prompt"));
    AUTO_BUF title = {0};
    buf_printf(&title, "== step %zu", step_index(work) + 1);
    if (attempt > 1)
        buf_printf(&title, ", try %lld", (long long)attempt);
    buf_puts(&title, jget(step, "run") ? ": $ " : ": ");
    text_add_excerpt(&title, json_string_value(text), EXCERPT_BYTES);
    task_log_line(id_of(work), "%s", title.data);
    sheet_save(&work->sheet, launch);
}

static void output_verified(Error *err, json_t *file, void *self) {
    Work *work = self;
    work->activity = NULL;
    json_array_append_new(jget(work->sheet.state, "files"), file);
    if (op_stopped(&work->sheet.op))
        error_free(err);
    else if (err)
        end(work, err);
    else
        advance(work);
}

static Error *interrupted(void) {
    Error *err = error_new(ERR_FAILED, "it was interrupted by a restart of %s, and its outcome is unknown",
                           config_agent_name());
    return error_remedy(error_code(err, "interrupted"), "give a step that is safe to repeat a `retry`");
}

static void advance(void *self) {
    Work *work = self;
    const json_t *state = work->sheet.state, *step = step_of(work);
    const json_t *output =
        json_array_get(jget(jget(state, "task"), "outputs"), json_array_size(jget(state, "files")));
    bool was_running = jstr_is(progress_of(work), "status", "running");
    if (was_running && jget(step, "prompt"))
        prompt(work);
    else if (was_running)
        attempt_ended(interrupted(), NULL, work);
    else if (work->stop || (!step && !output))
        end(work, error_copy(work->stop));
    else if (step)
        begin_attempt(work);
    else
        work->activity =
            folder_verify_start(id_of(work), json_string_value(output), NEXT(work, output_verified));
}

static void ask_to_stop(Work *work, const json_t *why) {
    if (!work || !why || work->stop)
        return;
    work->stop = error_from_json(ERR_CANCELLED, why);
    if (work->activity)
        op_cancel_with(work->activity, error_copy(work->stop));
    if (work->run)
        run_stop(work->run, error_copy(work->stop));
}

static void begin(const json_t *order) {
    json_t *state =
        json_pack("{s:O, s:O, s:O, s:O*, s:O, s:o, s:{}, s:[], s:[]}", "id", jget(order, "id"), "task",
                  jget(order, "task"), "caller", jget(order, "caller"), "yolo", jget(order, "yolo"), "model",
                  jget(jget(config_current()->settings, "model"), "label"), "progress",
                  new_progress("pending", 0), "past", "files", "questions");
    log_info(jstr(order, "id"), "Task %s started by %s", jstr(jget(order, "task"), "name"),
             jstr(order, "caller"));
    sheet_save(sheet_new(&works, state), advance);
}

typedef struct {
    Op op;
    json_t *order;
} Following;

static void give_news(Error *err, json_t *sheet, void *self) {
    op_finish(self, err, sheet_without_task(sheet));
    json_decref(sheet);
}

static void sheet_found(Error *err, json_t *sheet, void *self) {
    Following *following = self;
    const json_t *order = following->order;
    const char *id = jstr(order, "id");
    if (err || sheet || op_stopped(&following->op)) {
        give_news(err, sheet, following);
    } else if (jint(order, "after") || !jget(order, "task") || !jstr(order, "caller")) {
        op_finish(&following->op,
                  error_new(ERR_NOT_FOUND, "the journal of %s has lost this Task run", config_agent_name()),
                  NULL);
    } else {
        if (!map_get(&works.live, id))
            begin(order);
        ask_to_stop(map_get(&works.live, id), jget(order, "stop"));
        sheet_read_start(&works, id, 0, THEN(following, give_news));
    }
}

static void following_clear(void *self) {
    json_decref(((Following *)self)->order);
}

Op *work_follow_start(const json_t *order, Then then) {
    static const OpType type = {.size = sizeof(Following), .clear = following_clear};
    Following *following = op_new(&type, then);
    following->order = json_share(order);
    ask_to_stop(map_get(&works.live, jstr(order, "id")), jget(order, "stop"));
    sheet_read_start(&works, jstr(order, "id"), jint(order, "after"), THEN(following, sheet_found));
    return &following->op;
}

Op *work_read_start(const char *id, Then then) {
    return sheet_read_start(&works, id, 0, then);
}

static void resume(Error *err, json_t *rows, void *op) {
    EACH_ITEM(rows, row) {
        Work *work = sheet_new(&works, json_incref(jget(row, "sheet")));
        task_log_line(id_of(work), "== resumed after a restart of %s", config_agent_name());
        advance(work);
    }
    json_decref(rows);
    op_finish(op, err, NULL);
}

Op *work_resume_start(Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    journal_query_start((Then){op, resume, op}, "SELECT " SHEET_COLUMN " FROM task_work WHERE ended IS NULL",
                        "");
    return op;
}

void work_halt(void) {
    sheets_halt(&works);
}

size_t work_count(void) {
    return json_object_size(works.live.table);
}
