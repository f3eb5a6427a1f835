/* Invariants:
 * - A run counts against the limits from before its folder is made, so a slow upload cannot be overtaken.
 * - Looking for a live run with the same key, checking the limits and adding the run happen in one turn of
 *   the loop.
 * - Until it begins, the run is the admission's and is not on disk. A failure removes it and its folder. */
#include "agentd/front/tasks/admission.h"

#include "agentd/audit/audit.h"
#include "agentd/front/accounts.h"
#include "agentd/front/tasks/catalog.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/tasks/sources.h"
#include "agentd/front/tasks/worker_client.h"
#include "lib/base/sequence.h"
#include "lib/net/body_pipe.h"

typedef struct {
    Sequence sequence;
    FrontDoor *front;
    Task *task;
    char *caller;
    DispatchState state; /* the new run's, until that is added */
    DispatchState *saved;
    TextList from;
    Exchange *upload;
    Upload uploaded;
    Sources sources;
    size_t copied;      /* how many of the sources */
    Dispatch *dispatch; /* the new run, until it begins */
} Admission;

static Error *check_limits(const FrontDoor *front, const char *agent) {
    int64_t own = 0;
    Map busy = {0};
    EACH_ENTRY(Dispatch, &front->tasks->runs.live, dispatch) {
        if (dispatch_outcome(&dispatch->state) || op_stopped(&dispatch->live.op))
            continue;
        own += text_is(dispatch->state.head.task->agent, agent);
        map_put(&busy, dispatch->state.head.task->agent, dispatch);
    }
    size_t busy_agents = json_object_size(busy.table);
    map_clear(&busy);
    if (own >= front->spec->tasks.limits.tasks_per_agent) {
        Error *err =
            error_new(ERR_CONFLICT, "%s is busy: it runs %lld Task%s, and that is the limit tasks_per_agent",
                      agent, (long long)own, own == 1 ? "" : "s");
        return error_remedy(error_code(err, "agent_busy"),
                            "start it when that has ended, or raise limits.tasks_per_agent");
    }
    if (!own && (int64_t)busy_agents >= front->spec->tasks.limits.running_tasks) {
        Error *err = error_new(ERR_BUSY, "%zu agents are running Tasks, and that is the limit running_tasks",
                               busy_agents);
        return error_remedy(error_code(err, "running_tasks"),
                            "start it when one has ended, or raise limits.running_tasks");
    }
    return NULL;
}

/* About the new run. */
static Op *ask_agent(Admission *admission, WorkAction action, WorkRequest request, Then then) {
    request.id = admission->dispatch->state.head.id;
    return worker_client_ask_start(admission->front, admission->task->agent, action, &request, then);
}

static Op *find_stored_key(void *self) {
    Admission *admission = self;
    return store_task_run_by_key_start(admission->front->store, admission->state.key, NEXT(self));
}

static const char *id_of_same_key(const Admission *admission) {
    EACH_ENTRY(Dispatch, &admission->front->tasks->runs.live, dispatch)
        if (text_is(dispatch->state.key, admission->state.key) && !op_stopped(&dispatch->live.op))
            return dispatch->state.head.id;
    return json_string_value(admission->sequence.last);
}

/* Ends the admission with the run that has been read. */
static void saved_run_read(Error *err, json_t *nothing, void *self) {
    Admission *admission = self;
    const TaskRunHead *saved = &admission->saved->head;
    if (!err && !saved->id)
        err = error_new(ERR_CONFLICT, "another request with this Idempotency-Key has just failed");
    else if (!err && !text_is(saved->task->name, admission->task->name))
        err = error_code(error_new(ERR_CONFLICT, "this Idempotency-Key was used for another Task"),
                         "idempotency_mismatch");
    sequence_end(self, err, NULL);
}

static Op *end_when_saved(Admission *admission, const char *id) {
    return dispatch_read_start(admission->front, id, 0, admission->saved,
                               (Then){&admission->sequence.op, saved_run_read, admission});
}

static Op *add_run(void *self) {
    Admission *admission = self;
    FrontDoor *front = admission->front;
    const char *earlier = id_of_same_key(admission);
    if (earlier)
        return end_when_saved(admission, earlier);
    Error *err = error_copy(store_front_fault(front->store)) ?: check_limits(front, admission->task->agent);
    if (err)
        return sequence_check(self, err);
    admission->state.head.id = xstrdup(id_new().text);
    admission->state.started_ms = clock_unix_ms();
    admission->dispatch = task_run_new(&front->tasks->runs, &admission->state.head);
    admission->state = (DispatchState){0};
    return ask_agent(admission, WORK_PREPARE, (WorkRequest){0}, NEXT(self));
}

/* Pipes a ZIP into the run's folder: the outputs of `source`, or else the upload. Gives an array that starts
 * with the result of unpacking. */
static Op *unpack_start(Admission *admission, const CompletedRun *source, Then then) {
    int ends[2];
    Error *err = body_pipe_open(ends);
    if (err)
        return op_return(err, NULL, then);
    Op *both = op_all(true, then);
    worker_client_materials_start(admission->front, admission->task->agent,
                                  admission->dispatch->state.head.id, ends[0], op_all_slot(both));
    if (source)
        worker_client_outputs_start(admission->front, source->agent, source->id, NULL, ends[1],
                                    op_all_slot(both));
    else
        body_receive_start(admission->upload, ends[1], op_all_slot(both));
    return both;
}

static Op *unpack_upload(void *self) {
    Admission *admission = self;
    return admission->upload ? unpack_start(admission, NULL, NEXT(self)) : NULL;
}

static Op *list_upload(void *self) {
    Admission *admission = self;
    if (!admission->upload)
        return NULL;
    admission->uploaded.origin = xstrdup(jstr(json_array_get(admission->sequence.last, 0), "origin"));
    AUTO(json_t) hashed = catalog_output_paths(admission->front);
    return ask_agent(admission, WORK_LIST, (WorkRequest){.hashed = hashed}, NEXT(self));
}

static Op *choose_sources(void *self) {
    Admission *admission = self;
    Upload *upload = admission->upload ? &admission->uploaded : NULL;
    Error *err = upload ? rows_read(&upload_rows, admission->sequence.last, upload) : NULL;
    if (err)
        return sequence_check(self, err);
    return sources_choose_start(admission->front, &admission->dispatch->state, &admission->from, upload,
                                &admission->sources, NEXT(self));
}

static Op *copy_sources(void *self);

static void source_copied(Error *err, json_t *results, void *self) {
    if (err || op_stopped(self) || !copy_sources(self))
        sequence_continue(err, results, self);
    else
        json_decref(results);
}

/* One at a time, as an earlier file wins over a later one of the same name. */
static Op *copy_sources(void *self) {
    Admission *admission = self;
    if (admission->copied == admission->sources.count)
        return NULL;
    return unpack_start(admission, &admission->sources.items[admission->copied++],
                        (Then){self, source_copied, self});
}

static Op *begin(void *self) {
    Admission *admission = self;
    Dispatch *dispatch = MOVE(admission->dispatch);
    dispatch_begin(dispatch);
    return end_when_saved(admission, dispatch->state.head.id);
}

static void admission_clear(void *self) {
    Admission *admission = self;
    const Error *err = admission->sequence.op.error;
    if (admission->dispatch) {
        if (!admission->front->tasks->is_halted)
            ask_agent(admission, WORK_DISCARD, (WorkRequest){0}, DETACHED);
        task_run_end(admission->dispatch);
    }
    if (err && err->kind != ERR_CANCELLED)
        audit_add(admission->front->audit, admission->caller, "task.reject", admission->task->agent,
                  admission->task->name, json_pack("{s:o}", "error", error_to_json(err)));
    task_release(admission->task);
    free(admission->caller);
    dispatch_state_clear(&admission->state);
    text_list_clear(&admission->from);
    rows_clear(&upload_rows, &admission->uploaded);
    free(admission->uploaded.origin);
    sources_clear(&admission->sources);
}

Op *admission_start(FrontDoor *front, const TaskRequest *request, DispatchState *saved, Then then) {
    static Step *const steps[] = {find_stored_key, add_run,      unpack_upload, list_upload,
                                  choose_sources,  copy_sources, begin,         NULL};
    Task *task = catalog_find(front, request->name);
    if (!task)
        return op_return(catalog_not_found(request->name), NULL, then);
    Admission *admission = sequence_new(sizeof *admission, admission_clear, then);
    admission->front = front;
    admission->task = task_keep(task);
    admission->caller = xstrdup(request->caller);
    admission->upload = request->upload;
    admission->saved = saved;
    EACH_OF(request->from, id)
        text_list_add(&admission->from, *id);
    DispatchState wanted = {.head = {.caller = admission->caller, .yolo = request->yolo},
                            .key = (char *)request->key,
                            .lineage = (json_t *)request->lineage,
                            .then = request->then};
    rows_copy(&dispatch_state_rows, &wanted, &admission->state);
    admission->state.head.task = task_keep(task);
    return sequence_run(admission, steps);
}
