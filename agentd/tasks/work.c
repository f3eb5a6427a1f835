/* Invariants:
 * - An attempt is on disk as STEP_RUNNING before it starts. A command that is found so after a restart may
 * have had its effects, and counts as a failed attempt.
 * - A prompt step's run has its trace id saved with the attempt, so a restart finds that run and never starts
 * a second one. From there the run's own journal makes it durable.
 * - At most one of `activity` and `run` is set, and advance() is called only when neither is.
 * - A stop is not saved here. The front door repeats it until the work has ended. */
#include "agentd/tasks/work.h"

#include "agentd/run/event.h"
#include "agentd/run/registry.h"
#include "agentd/run/run_submit.h"
#include "agentd/tasks/folder.h"
#include "agentd/tasks/log.h"
#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/base/memory_cap.h"
#include "lib/base/redact.h"

enum { EXCERPT_BYTES = 200, ROOM_POLL_MS = 500 };

typedef struct {
    LiveTaskRun live;
    WorkState state;
    Op *activity; /* a command, a pause or the check of an output; a stop cancels it */
    Run *run;     /* of a prompt step */
    Run *found;   /* while that is being looked up */
    Watcher watcher;
    Soon run_check;
    Error *stop;
    bool awaits_room; /* the agent has refused the step's run for now, and the log says so */
} Work;

#define THEN_WORK(work, done) ((Then){&(work)->live.op, (done), (work)})
#define LOG_LINE(work, ...) task_log_line((work)->live.set->store, (work)->state.head.id, __VA_ARGS__)

static Agent *agent_of(const Work *work) {
    return ((TaskWorker *)work->live.set)->agent;
}

/* NULL after the last. */
static const TaskStep *current_step(const Work *work) {
    const Task *task = work->state.head.task;
    return (size_t)work->state.step < task->step_count ? &task->steps[work->state.step] : NULL;
}

static void forget_run(Work *work) {
    soon_clear(&work->run_check);
    if (work->run)
        run_unwatch(MOVE(work->run), &work->watcher);
}

/* Takes `err`. */
static void end(Work *work, Error *err) {
    WorkState *state = &work->state;
    state->outcome = TASK_COMPLETED;
    state->ended_ms = clock_unix_ms();
    if (err) {
        state->outcome = err->kind == ERR_CANCELLED ? TASK_CANCELLED : TASK_FAILED;
        state->error = error_to_json(err);
        EACH_OF(state->files, file)
            rows_clear(&task_file_rows, file);
        state->files.count = 0;
    }
    const char *outcome = task_outcome_name(state->outcome);
    LOG_LINE(work, "== %s%s%s", outcome, err ? ": " : "", err ? err->message : "");
    log_info(state->head.id, "Task %s %s", state->head.task->name, outcome);
    error_free(err);
    task_run_save(&work->live, task_run_end);
}

static void advance(void *self);

static void pause_ended(Error *err, json_t *nothing, void *self) {
    Work *work = self;
    error_free(err);
    work->activity = NULL;
    if (!op_stopped(&work->live.op))
        advance(work);
}

static void pause_before_retry(void *self) {
    static const Backoff backoff = {.first_ms = 250, .longest_ms = 5000};
    Work *work = self;
    uint64_t ms = backoff_ms(&backoff, (unsigned)work->state.progress.attempts - 1);
    work->activity = op_sleep(work->stop ? 0 : ms, THEN_WORK(work, pause_ended));
}

static StepStatus status_after(const Work *work, const Error *err) {
    if (!err)
        return STEP_COMPLETED;
    if (err->kind == ERR_CANCELLED)
        return STEP_CANCELLED;
    return work->state.progress.attempts <= current_step(work)->retries ? STEP_RETRYING : STEP_FAILED;
}

static void attempt_ended(Error *taken, json_t *nothing, void *self) {
    Work *work = self;
    AUTO(Error) err = taken;
    work->activity = NULL;
    if (op_stopped(&work->live.op))
        return;
    StepProgress *progress = &work->state.progress;
    size_t number = (size_t)work->state.step + 1;
    AUTO(json_t) message = err ? redact_text(err->message) : NULL;
    free(progress->error);
    progress->error = xstrdup(json_string_value(message));
    progress->status = status_after(work, err);
    if (err && progress->status != STEP_CANCELLED)
        LOG_LINE(work, "== step %zu failed: %s", number, err->message);
    if (progress->status == STEP_RETRYING) {
        task_run_save(&work->live, pause_before_retry);
    } else if (progress->status == STEP_CANCELLED) {
        end(work, MOVE(err));
    } else if (err && !current_step(work)->continues_on_failure) {
        if (text_is(err->code, "failed"))
            err = error_code(err, "step_failed");
        end(work, error_wrap(MOVE(err), "step %zu", number));
    } else {
        work_next_step(&work->state);
        task_run_save(&work->live, advance);
    }
}

/* Prompt steps. */

/* Acts only on what the run has on disk. */
static void check_run(void *self) {
    Work *work = self;
    if (op_stopped(&work->live.op) || !run_is_synced(work->run))
        return;
    const RunEnd *ended = work->run->state.end;
    AUTO(json_t) object = run_object(&work->run->state);
    AUTO(json_t) earlier = work->state.questions;
    work->state.questions = ended ? json_array() : json_incref(jget(object, "questions"));
    if (!ended) {
        if (!json_equal(earlier, work->state.questions))
            task_run_save(&work->live, NULL);
        return;
    }
    RunView view = run_view_from_json(object);
    if (json_string_length(view.result))
        LOG_LINE(work, "%s", json_string_value(view.result));
    ErrorKind kind = view.status == RUN_CANCELLED ? ERR_CANCELLED : ERR_FAILED;
    forget_run(work);
    attempt_ended(view.error ? error_from_json(kind, view.error) : NULL, NULL, work);
}

static void run_has_changed(void *self) {
    Work *work = self;
    soon_set(&work->run_check, check_run, work);
}

static json_t *message_of(const Work *work, const char *folder) {
    const Task *task = work->state.head.task;
    AUTO_BUF outputs = {0};
    for (size_t i = 0; i < task->output_count; i++)
        buf_printf(&outputs, "%s%s",
                   i ? ", " : " By the Task's end, these files must be there: ", task->outputs[i]);
    return json_textf(
        "%s\n\n[This is a step of the Task \"%s\". Your working folder is %s, and its input files "
        "are under materials/.%s%s]",
        current_step(work)->prompt, task->name, folder, buf_text(&outputs), outputs.length ? "." : "");
}

static Error *submit_run(const Work *work, Run **out) {
    const WorkState *state = &work->state;
    AUTO(char) folder = folder_of(state->head.id);
    AUTO(json_t) message = message_of(work, folder);
    int64_t timeout_ms = (int64_t)current_step(work)->timeout_ms;
    RunRequest request = {.caller = principal_of(state->head.caller),
                          .trace_id = state->progress.trace_id,
                          .thread_id = state->head.id,
                          .message = message,
                          .workdir = folder,
                          .model = state->model,
                          .yolo = state->head.yolo,
                          .limits.timeout_ms = {timeout_ms > 0, timeout_ms}};
    return run_submit(agent_of(work), &request, out);
}

/* The Task run was accepted, so an agent that is full holds its step up, and does not fail it. Takes `why`.
 */
static void wait_for_room(Work *work, Error *why) {
    if (!work->awaits_room)
        LOG_LINE(work, "== waiting: %s", why->message);
    work->awaits_room = true;
    work->activity = op_sleep(ROOM_POLL_MS, THEN_WORK(work, pause_ended));
    error_free(why);
}

static void run_looked_up(Error *err, json_t *nothing, void *self) {
    Work *work = self;
    AUTO(Run) found = MOVE(work->found);
    Run *run = found;
    if (!err && !run && !op_stopped(&work->live.op))
        err = error_copy(work->stop) ?: submit_run(work, &run);
    if (err && (err->kind == ERR_BUSY || text_is(err->code, OUT_OF_MEMORY))) {
        wait_for_room(work, err);
        return;
    }
    work->awaits_room = false;
    if (err || op_stopped(&work->live.op)) {
        attempt_ended(err, NULL, work);
        return;
    }
    work->run = run;
    run_watch(run, &work->watcher, run_has_changed, work);
    if (work->stop)
        run_stop(run, error_copy(work->stop));
    run_has_changed(work);
}

static void start_or_rejoin_run(Work *work) {
    registry_find_start(agent_of(work), work->state.progress.trace_id, &work->found,
                        THEN_WORK(work, run_looked_up));
}

/* Steps of either kind, and the outputs. */

static void start_attempt(void *self) {
    Work *work = self;
    const TaskStep *step = current_step(work);
    if (work->stop) {
        attempt_ended(error_copy(work->stop), NULL, work);
    } else if (step->prompt) {
        start_or_rejoin_run(work);
    } else {
        work->activity = task_log_command_start(agent_of(work), work->state.head.id, step->command,
                                                THEN_WORK(work, attempt_ended));
        op_limit(work->activity, step->timeout_ms,
                 error_new(ERR_TIMEOUT, "timed out after %s, and was killed",
                           duration_text(step->timeout_ms).text));
    }
}

static void record_attempt(Work *work) {
    const TaskStep *step = current_step(work);
    StepProgress *progress = &work->state.progress;
    progress->status = STEP_RUNNING;
    progress->attempts++;
    free(progress->trace_id);
    progress->trace_id = step->prompt ? xstrdup(id_new().text) : NULL;
    AUTO(json_t) text = redact_text(step->command ?: step->prompt);
    AUTO_BUF title = {0};
    buf_printf(&title, "== step %lld", (long long)work->state.step + 1);
    if (progress->attempts > 1)
        buf_printf(&title, ", try %lld", (long long)progress->attempts);
    buf_puts(&title, step->command ? ": $ " : ": ");
    text_add_excerpt(&title, json_string_value(text), EXCERPT_BYTES);
    LOG_LINE(work, "%s", title.data);
    task_run_save(&work->live, start_attempt);
}

static void output_verified(Error *err, json_t *file, void *self) {
    Work *work = self;
    work->activity = NULL;
    err = err ?: rows_read(&task_file_rows, file, LIST_ADD(work->state.files));
    json_decref(file);
    if (op_stopped(&work->live.op))
        error_free(err);
    else if (err)
        end(work, err);
    else
        advance(work);
}

static Error *interrupted(const Work *work) {
    Error *err = error_new(ERR_FAILED, "it was interrupted by a restart of %s, and its outcome is unknown",
                           agent_of(work)->name);
    return error_remedy(error_code(err, "interrupted"), "give a step that is safe to repeat a `retry`");
}

/* Does what the saved state calls for. */
static void advance(void *self) {
    Work *work = self;
    const WorkState *state = &work->state;
    const TaskStep *step = current_step(work);
    bool was_running = step && state->progress.status == STEP_RUNNING;
    bool all_verified = state->files.count >= state->head.task->output_count;
    if (was_running && step->prompt)
        start_or_rejoin_run(work);
    else if (was_running)
        attempt_ended(interrupted(work), NULL, work);
    else if (work->stop || (!step && all_verified))
        end(work, error_copy(work->stop));
    else if (step)
        record_attempt(work);
    else
        work->activity = folder_verify_start(state->head.id, state->head.task->outputs[state->files.count],
                                             THEN_WORK(work, output_verified));
}

void work_begin(Agent *agent, const char *id, Task *task, const char *caller, bool yolo) {
    TaskRunSet *runs = &agent->task_worker->runs;
    if (map_get(&runs->live, id))
        return;
    WorkState state = {.head = {xstrdup(id), xstrdup(caller), .yolo = yolo, .task = task_keep(task)},
                       .model = xstrdup(agent->settings->model->label),
                       .questions = json_array()};
    log_info(id, "Task %s started by %s", task->name, caller);
    task_run_save(task_run_new(runs, &state.head), advance);
}

void work_stop(Agent *agent, const char *id, const json_t *why) {
    Work *work = map_get(&agent->task_worker->runs.live, id);
    if (!work || work->stop)
        return;
    work->stop = error_from_json(ERR_CANCELLED, why);
    if (work->activity)
        op_cancel_with(work->activity, error_copy(work->stop));
    if (work->run)
        run_stop(work->run, error_copy(work->stop));
}

/* The worker. */

static void work_clear(void *self) {
    Work *work = self;
    forget_run(work);
    error_free(work->stop);
    task_run_clear(work);
}

static Op *save_start(Store *store, const TaskRunHead *head, const json_t *json, const json_t *definition,
                      Then then) {
    return store_task_work_save_start(store, head->id, json, definition, ((const WorkState *)head)->ended_ms,
                                      then);
}

static const TaskRunType work_type = {
    .op_type = {.size = sizeof(Work), .clear = work_clear},
    .rows = &work_state_rows,
    .state_offset = offsetof(Work, state),
    .save_start = save_start,
    .load_start = store_task_work_load_start,
};

typedef struct {
    Op op;
    TaskWorker *worker;
} Resuming;

static void resume(const StoredTaskRun *stored, void *self) {
    Work *work = task_run_restore(&((Resuming *)self)->worker->runs, stored);
    if (!work)
        return;
    LOG_LINE(work, "== resumed after a restart of %s", agent_of(work)->name);
    advance(work);
}

void task_worker_open(Agent *agent) {
    agent->task_worker = xalloc(sizeof *agent->task_worker);
    *agent->task_worker = (TaskWorker){.runs = {.type = &work_type, .store = agent->store}, .agent = agent};
}

Op *task_worker_resume_start(Agent *agent, Then then) {
    static const OpType type = {.size = sizeof(Resuming)};
    Resuming *resuming = op_new(&type, then);
    resuming->worker = agent->task_worker;
    store_task_work_unfinished_start(agent->store, resume, THEN(resuming, op_forward));
    return &resuming->op;
}

void task_worker_halt(Agent *agent) {
    task_runs_halt(&agent->task_worker->runs);
}

void task_worker_free(Agent *agent) {
    map_clear(&agent->task_worker->runs.live);
    free(MOVE(agent->task_worker));
}

size_t task_worker_count(const Agent *agent) {
    return json_object_size(agent->task_worker->runs.live.table);
}
