#include "agentd/tasks/task_state.h"

#include "lib/base/redact.h"

static const char *const step_statuses[] = {"pending", "running",   "retrying", "completed",
                                            "failed",  "cancelled", NULL};
static const char *const outcomes[] = {NULL, "completed", "failed", "cancelled", NULL};

/* task_state.h says what each member is. Unknown keys are skipped, as the other half may be a newer version.
 */
#define STORED_ROWS(name, T, ...)                                                                            \
    const RowTable name = {#T, sizeof(T), .rows = ROWS(__VA_ARGS__), .skips_unknown = true}
#define HEAD_ROWS(T)                                                                                         \
    ROW_TEXT(T, head.id, "", .key = "id"), ROW_TEXT(T, head.caller, "", .key = "caller"),                    \
        ROW_INT(T, head.version, "", .key = "version"), ROW_FLAG(T, head.yolo, "", .key = "yolo")

STORED_ROWS(step_progress_rows, StepProgress, //
            ROW_CHOICE(StepProgress, status, step_statuses, "", .required = true),
            ROW_INT(StepProgress, attempts, "", .required = true), //
            ROW_TEXT(StepProgress, trace_id, ""),                  //
            ROW_TEXT(StepProgress, error, ""));

/* The store compares two runs' `files` as text, so the order of these matters too. */
STORED_ROWS(task_file_rows, TaskFile,                       //
            ROW_TEXT(TaskFile, path, "", .required = true), //
            ROW_INT(TaskFile, bytes, "", .required = true), //
            ROW_TEXT(TaskFile, blake2b, "", .required = true));

STORED_ROWS(work_state_rows, WorkState, HEAD_ROWS(WorkState), //
            ROW_TEXT(WorkState, model, ""),                   //
            ROW_INT(WorkState, step, ""),                     //
            ROW_STRUCT(WorkState, progress, step_progress_rows, ""),
            ROW_MAP(WorkState, past, step_progress_rows, "", .always_written = true),
            ROW_LIST(WorkState, files, task_file_rows, "", .always_written = true),
            ROW_JSON(WorkState, questions, "", .check = rows_check_objects),
            ROW_CHOICE(WorkState, outcome, outcomes, "", .key = "status"),
            ROW_JSON(WorkState, error, "", .check = rows_check_object), //
            ROW_INT(WorkState, ended_ms, ""));

static STORED_ROWS(input_rows, TaskInput,                           //
                   ROW_TEXT(TaskInput, path, "", .required = true), //
                   ROW_TEXT(TaskInput, task, ""),                   //
                   ROW_TEXT(TaskInput, run, ""));

STORED_ROWS(dispatch_state_rows, DispatchState, HEAD_ROWS(DispatchState), //
            ROW_TEXT(DispatchState, key, ""),                             //
            ROW_INT(DispatchState, started_ms, ""),                       //
            ROW_LIST(DispatchState, inputs, input_rows, ""),              //
            ROW_INT(DispatchState, unlisted_inputs, ""),                  //
            ROW_TEXTS(DispatchState, materials_from, ""),
            ROW_JSON(DispatchState, lineage, "", .key = "chain", .check = rows_check_text_object),
            ROW_TEXTS(DispatchState, then, ""),                            //
            ROW_JSON(DispatchState, stop, "", .check = rows_check_object), //
            ROW_TEXT(DispatchState, stopped_by, ""),                       //
            ROW_POINTER(DispatchState, work, work_state_rows, ""),         //
            ROW_TEXT(DispatchState, next, ""),                             //
            ROW_JSON(DispatchState, next_error, "", .check = rows_check_object),
            ROW_INT(DispatchState, settled_ms, "", .key = "settled"));

Error *task_state_decode(const RowTable *rows, const json_t *json, const json_t *definition,
                         TaskRunHead *state) {
    Error *err = rows_read(rows, json, state) ?: task_from_json(definition, &state->task);
    if (err)
        task_state_clear(rows, state);
    return error_wrap(err, "read a stored Task run");
}

/* Rows leave a NULL out, but an input has a null for it. Hands `object` back. */
static json_t *with_nulls_in_inputs(json_t *object) {
    EACH_ITEM(jget(object, "inputs"), input)
        json_object_update_missing_new(input, json_pack("{s:n, s:n}", "task", "run"));
    return object;
}

json_t *task_state_encode(const RowTable *rows, const TaskRunHead *state) {
    return with_nulls_in_inputs(rows_write(rows, state));
}

void task_state_clear(const RowTable *rows, TaskRunHead *state) {
    task_release(MOVE(state->task));
    rows_clear(rows, state);
}

const StepProgress *work_step_progress(const WorkState *work, size_t index) {
    static const StepProgress pending = {.status = STEP_PENDING};
    static const StepProgress completed = {.status = STEP_COMPLETED, .attempts = 1};
    if (!work || index > (size_t)work->step)
        return &pending;
    if (index == (size_t)work->step)
        return &work->progress;
    AUTO(char) name = xformat("%zu", index);
    return MAP_FIND(work->past, name) ?: &completed;
}

void work_next_step(WorkState *work) {
    StepProgress *done = &work->progress;
    if (done->status != STEP_COMPLETED || done->attempts != 1 || done->trace_id || done->error) {
        done->name = xformat("%lld", (long long)work->step);
        *LIST_ADD(work->past) = *done;
    }
    *done = (StepProgress){0};
    work->step++;
}

const char *task_outcome_name(TaskOutcome outcome) {
    return outcomes[outcome];
}

TaskOutcome dispatch_outcome(const DispatchState *state) {
    return state->work ? state->work->outcome : TASK_UNFINISHED;
}

bool dispatch_is_waiting(const DispatchState *state) {
    return state->work && !state->work->outcome && json_array_size(state->work->questions);
}

static json_t *steps_of(const DispatchState *state) {
    json_t *steps = json_array();
    EACH_ITEM(jget(state->head.task->definition, "steps"), defined) {
        json_t *step = json_copy(defined);
        json_object_update_new(
            step, rows_write(&step_progress_rows, work_step_progress(state->work, defined_index)));
        json_array_append_new(steps, step);
    }
    return steps;
}

json_t *dispatch_object(const DispatchState *state) {
    static const WorkState not_begun;
    const WorkState *work = state->work ?: &not_begun;
    const TaskRunHead *head = &state->head;
    const char *unfinished = dispatch_is_waiting(state) ? "waiting" : "running";
    json_t *outputs = json_array(), *files = json_array();
    if (work->outcome == TASK_COMPLETED)
        EACH_OF(work->files, file) {
            json_array_append_new(outputs, json_text(file->path));
            json_array_append_new(files, rows_write(&task_file_rows, file));
        }
    int64_t duration_ms = (work->ended_ms ?: clock_unix_ms()) - state->started_ms;
    AUTO(json_t) object = json_pack(
        "{s:s, s:s, s:s, s:s, s:O?, s:o, s:o, s:o, s:o, s:s, s:s, s:s?, s:s, s:I, s:I}", "id", head->id, //
        "task", head->task->name, "agent", head->task->agent,                                            //
        "status", outcomes[work->outcome] ?: unfinished, "error", work->error,                           //
        "outputs", outputs, "files", files, "steps", steps_of(state),                                    //
        "questions", json_share(work->questions) ?: json_array(),                                        //
        "caller", head->caller, "thread_id", head->id, "model", work->model,                             //
        "started_at", time_text(state->started_ms).text, "duration_ms", (json_int_t)MAX(duration_ms, 0), //
        "version", (json_int_t)head->version);

    static const char *const shown_as_stored[] = {"materials_from", "inputs", "unlisted_inputs",
                                                  "then",           "next",   "next_error"};
    for (size_t i = 0; i < COUNT(shown_as_stored); i++)
        jset(object, shown_as_stored[i], rows_write_key(&dispatch_state_rows, state, shown_as_stored[i]));
    return redact_json(with_nulls_in_inputs(object));
}
