/* Invariants:
 * - The agent hears of a run only once the front door has saved it. The same request both begins and follows
 *   the work, so repeating it after a crash of either side is safe.
 * - An agent that is out of reach is asked again without end. The run fails only if the agent is gone from
 *   the swarm, has lost the run, or refuses the request.
 * - A run has *ended* when its agent says so, and is *settled* once the next run of its chain is saved too.
 *   That run's idempotency key is this run's id, so it starts once.
 * - A stop is saved, and goes with every request from then on. It passes down a chain that has moved on. */
#include "agentd/front/tasks/dispatch.h"

#include "agentd/audit/audit.h"
#include "agentd/front/accounts.h"
#include "agentd/front/tasks/admission.h"
#include "agentd/front/tasks/worker_client.h"
#include "lib/base/sequence.h"
#include "lib/spec/principal.h"

enum { RETRY_MS = 200 };

#define THEN_DISPATCH(dispatch, done) ((Then){&(dispatch)->live.op, (done), (dispatch)})

static FrontDoor *front_of(const Dispatch *dispatch) {
    return ((Dispatcher *)dispatch->live.set)->front;
}

/* Takes `detail`, which may be NULL. */
static void audit(const Dispatch *dispatch, const char *who, const char *action, json_t *detail) {
    const TaskRunHead *head = &dispatch->state.head;
    detail = detail ?: json_object();
    jset(detail, "task", json_text(head->task->name));
    audit_add(front_of(dispatch)->audit, who, action, head->task->agent, head->id, detail);
}

static void settle(Dispatch *dispatch) {
    dispatch->state.settled_ms = clock_unix_ms();
    task_run_save(&dispatch->live, task_run_end);
}

static void next_run_admitted(Error *taken, json_t *nothing, void *self) {
    Dispatch *dispatch = self;
    DispatchState *state = &dispatch->state;
    AUTO(Error) err = taken;
    state->next = err ? NULL : xstrdup(dispatch->next.head.id);
    state->next_error = err ? error_to_json(err) : NULL;
    dispatch_state_clear(&dispatch->next);
    if (state->next && state->stop)
        dispatch_stop(front_of(dispatch), state->next, state->stopped_by);
    if (!op_stopped(&dispatch->live.op))
        settle(dispatch);
}

static Error *check_chain(const Dispatch *dispatch, const char *name) {
    const DispatchState *state = &dispatch->state;
    const Task *task = catalog_find(front_of(dispatch), name);
    if (state->stop)
        return error_from_json(ERR_CANCELLED, state->stop);
    if (task && !accounts_may_use(front_of(dispatch), state->head.caller, task->agent))
        return error_new(ERR_FORBIDDEN, "%s may no longer use %s", state->head.caller, task->agent);
    return NULL;
}

static void continue_chain(Dispatch *dispatch) {
    const DispatchState *state = &dispatch->state;
    AUTO(json_t) lineage = json_copy(state->lineage) ?: json_object();
    jset(lineage, state->head.task->name, json_text(state->head.id));
    TaskRequest next = {.name = state->then.items[0],
                        .caller = state->head.caller,
                        .key = state->head.id,
                        .yolo = state->head.yolo,
                        .then = {state->then.items + 1, state->then.count - 1},
                        .lineage = lineage};
    Error *err = check_chain(dispatch, next.name);
    if (err)
        next_run_admitted(err, NULL, dispatch);
    else
        admission_start(front_of(dispatch), &next, &dispatch->next,
                        THEN_DISPATCH(dispatch, next_run_admitted));
}

static void advance(void *self);

static void pause_ended(Error *err, json_t *nothing, void *self) {
    error_free(err);
    advance(self);
}

static bool is_transient(const Error *err) {
    return err->kind != ERR_NOT_FOUND && err->kind != ERR_INVALID && err->kind != ERR_TOO_LARGE;
}

static Error *replace_work(WorkState *work, const json_t *json) {
    WorkState latest = {0};
    Error *err = rows_read(&work_state_rows, json, &latest);
    if (err)
        return error_wrap(err, "read the agent's answer");
    rows_clear(&work_state_rows, work);
    *work = latest;
    return NULL;
}

static void fail_work(WorkState *work, const Error *err) {
    work->outcome = TASK_FAILED;
    work->error = error_to_json(err);
    work->ended_ms = clock_unix_ms();
    json_decref(work->questions);
    work->questions = json_array();
}

static void agent_answered(Error *taken_err, json_t *taken_answer, void *self) {
    Dispatch *dispatch = self;
    AUTO(Error) err = taken_err;
    AUTO(json_t) answer = taken_answer;
    dispatch->waiting = NULL;
    if (op_stopped(&dispatch->live.op) || (err && is_transient(err))) {
        uint64_t pause_ms = error_is(err, ERR_CANCELLED) ? 0 : RETRY_MS; /* a stop is passed on at once */
        dispatch->waiting = op_sleep(pause_ms, THEN_DISPATCH(dispatch, pause_ended));
        return;
    }
    WorkState *work = dispatch->state.work = dispatch->state.work ?: xalloc(sizeof *work);
    err = err ?: replace_work(work, answer);
    if (err)
        fail_work(work, err);
    if (work->outcome)
        audit(dispatch, dispatch->state.head.caller, "task.end",
              json_pack("{s:s, s:O*}", "status", task_outcome_name(work->outcome), "error", work->error));
    task_run_save(&dispatch->live, advance);
}

static void follow_work(Dispatch *dispatch) {
    const DispatchState *state = &dispatch->state;
    WorkRequest request = {.id = state->head.id,
                           .task = state->work ? NULL : state->head.task->definition,
                           .caller = state->head.caller,
                           .yolo = state->head.yolo,
                           .after = state->work ? state->work->head.version : 0,
                           .stop = state->stop};
    dispatch->waiting = worker_client_ask_start(front_of(dispatch), state->head.task->agent, WORK_FOLLOW,
                                                &request, THEN_DISPATCH(dispatch, agent_answered));
}

/* Does what the saved state calls for. */
static void advance(void *self) {
    Dispatch *dispatch = self;
    TaskOutcome outcome = dispatch_outcome(&dispatch->state);
    dispatch->waiting = NULL;
    if (op_stopped(&dispatch->live.op))
        return;
    if (outcome == TASK_UNFINISHED)
        follow_work(dispatch);
    else if (outcome == TASK_COMPLETED && dispatch->state.then.count)
        continue_chain(dispatch);
    else
        settle(dispatch);
}

void dispatch_begin(Dispatch *dispatch) {
    audit(dispatch, dispatch->state.head.caller, "task.start", NULL);
    task_run_save(&dispatch->live, advance);
}

void dispatch_stop(FrontDoor *front, const char *id, const char *who) {
    Dispatch *dispatch = map_get(&front->tasks->runs.live, id);
    DispatchState *state = dispatch ? &dispatch->state : NULL;
    if (!state || !state->head.version || state->stop || state->settled_ms)
        return;
    AUTO(Error) why = error_new(ERR_CANCELLED, "stopped by %s", principal_of(who).name);
    state->stop = error_to_json(why);
    state->stopped_by = xstrdup(who);
    audit(dispatch, who, "task.stop", NULL);
    task_run_save(&dispatch->live, NULL);
    if (dispatch->waiting)
        op_cancel(dispatch->waiting);
}

Op *dispatch_read_start(FrontDoor *front, const char *id, int64_t after, DispatchState *state, Then then) {
    return task_run_read_start(&front->tasks->runs, id, after, &state->head, then);
}

void dispatch_state_clear(DispatchState *state) {
    task_state_clear(&dispatch_state_rows, &state->head);
}

/* Pruning: one run at a time, first at its agent and then here. */

typedef struct {
    Sequence sequence;
    FrontDoor *front;
    int64_t before_ms, count;
    char *id, *agent; /* of the run that is being removed */
} Pruning;

static void old_run_found(const StoredTaskRun *stored, void *self) {
    Pruning *pruning = self;
    pruning->id = xstrdup(jstr(stored->state, "id"));
    pruning->agent = xstrdup(jstr(stored->definition, "agent"));
}

static Op *find_old_run(void *self) {
    Pruning *pruning = self;
    return store_task_run_prunable_start(pruning->front->store, pruning->before_ms, old_run_found,
                                         NEXT(self));
}

static Op *discard_work(void *self) {
    Pruning *pruning = self;
    if (!pruning->id)
        return sequence_end(self, NULL, json_integer(pruning->count));
    if (!worker_client_can_reach(pruning->front, pruning->agent))
        return NULL;
    return worker_client_ask_start(pruning->front, pruning->agent, WORK_DISCARD,
                                   &(WorkRequest){.id = pruning->id}, NEXT(self));
}

static void forget_old_run(void *self) {
    Pruning *pruning = self;
    free(MOVE(pruning->id));
    free(MOVE(pruning->agent));
}

static Op *remove_run(void *self) {
    Pruning *pruning = self;
    store_task_run_remove(pruning->front->store, pruning->id);
    forget_old_run(pruning);
    pruning->count++;
    return sequence_repeat(self, NULL);
}

Op *dispatch_prune_start(FrontDoor *front, int64_t before_ms, Then then) {
    static Step *const steps[] = {find_old_run, discard_work, remove_run, NULL};
    Pruning *pruning = sequence_new(sizeof *pruning, forget_old_run, then);
    pruning->front = front;
    pruning->before_ms = before_ms;
    return sequence_run(pruning, steps);
}

/* The dispatcher. */

static Op *save_start(Store *store, const TaskRunHead *head, const json_t *json, const json_t *definition,
                      Then then) {
    const DispatchState *state = (const DispatchState *)head;
    TaskRunRow row = {.id = head->id,
                      .task = head->task->name,
                      .agent = head->task->agent,
                      .caller = head->caller,
                      .key = state->key,
                      .status = task_outcome_name(dispatch_outcome(state)),
                      .settled_ms = state->settled_ms,
                      .state = json,
                      .definition = definition};
    return store_task_run_save_start(store, &row, then);
}

static const TaskRunType dispatch_type = {
    .op_type = {.size = sizeof(Dispatch), .clear = task_run_clear},
    .rows = &dispatch_state_rows,
    .state_offset = offsetof(Dispatch, state),
    .save_start = save_start,
    .load_start = store_task_run_load_start,
};

Op *dispatcher_open_start(FrontDoor *front, Then then) {
    front->tasks = xalloc(sizeof *front->tasks);
    *front->tasks = (Dispatcher){.runs = {.type = &dispatch_type, .store = front->store}, .front = front};
    return catalog_load_start(front, then);
}

typedef struct {
    Op op;
    Dispatcher *dispatcher;
} Resuming;

static void resume(const StoredTaskRun *stored, void *self) {
    Dispatch *dispatch = task_run_restore(&((Resuming *)self)->dispatcher->runs, stored);
    if (dispatch) /* on a later turn, when all the others are live too */
        op_sleep(0, THEN_DISPATCH(dispatch, pause_ended));
}

Op *dispatcher_resume_start(FrontDoor *front, Then then) {
    static const OpType type = {.size = sizeof(Resuming)};
    Resuming *resuming = op_new(&type, then);
    resuming->dispatcher = front->tasks;
    store_task_runs_unsettled_start(front->store, resume, THEN(resuming, op_forward));
    return &resuming->op;
}

void dispatcher_halt(Dispatcher *dispatcher) {
    if (!dispatcher)
        return;
    dispatcher->is_halted = true;
    task_runs_halt(&dispatcher->runs);
}

void dispatcher_free(Dispatcher *dispatcher) {
    if (!dispatcher)
        return;
    catalog_clear(&dispatcher->catalog);
    map_clear(&dispatcher->runs.live);
    free(dispatcher);
}
