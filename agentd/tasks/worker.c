#include "agentd/tasks/worker.h"

#include "agentd/tasks/folder.h"
#include "agentd/tasks/log.h"
#include "agentd/tasks/work.h"
#include "agentd/toolhost/toolhost.h"
#include "lib/base/id.h"
#include "lib/base/sequence.h"

const char *const work_action_names[] = {"check", "prepare", "list", "follow", "log", "discard"};

const RowTable work_request_rows = {
    "WorkRequest", sizeof(WorkRequest),
    .rows = ROWS(
        ROW_TEXT(WorkRequest, id, ""),                                                                  //
        ROW_JSON(WorkRequest, task, "", .check = rows_check_object), ROW_TEXT(WorkRequest, caller, ""), //
        ROW_FLAG(WorkRequest, yolo, ""),                                                                //
        ROW_INT(WorkRequest, after, ""), ROW_JSON(WorkRequest, stop, "", .check = rows_check_object),
        ROW_JSON(WorkRequest, hashed, "", .check = rows_check_object), ROW_INT(WorkRequest, from, "")),
    .skips_unknown = true};

static Error *check_workspace(const Agent *agent) {
    if (toolhost_has_programs())
        return NULL;
    Error *err = error_new(ERR_CONFLICT, "%s was started with no workspace to run Tasks in", agent->name);
    return error_remedy(error_code(err, "no_workspace"), "create its first Task with swarmctl task create");
}

static Error *check_id(const char *id) {
    return id_is_valid(id) ? NULL : error_new(ERR_INVALID, "a Task run's id is 32 hex digits");
}

Error *worker_check(const Agent *agent, const char *id) {
    Error *err = check_workspace(agent);
    return err || !id ? err : check_id(id);
}

/* A request that begins by reading the run's state. */
typedef struct {
    Sequence sequence;
    Agent *agent;
    WorkRequest request;
    WorkState state;
    char *path; /* these two are for worker_outputs_start() */
    int fd;
} Query;

static void query_clear(void *self) {
    Query *query = self;
    rows_clear(&work_request_rows, &query->request);
    task_state_clear(&work_state_rows, &query->state.head);
    free(query->path);
    fd_close(&query->fd);
}

static Query *query_new(Agent *agent, const WorkRequest *request, int fd, Then then) {
    Query *query = sequence_new(sizeof *query, query_clear, then);
    query->agent = agent;
    query->fd = fd;
    rows_copy(&work_request_rows, request, &query->request);
    return query;
}

static Op *read_state(void *self) {
    Query *query = self;
    const WorkRequest *request = &query->request;
    if (request->stop)
        work_stop(query->agent, request->id, request->stop);
    return task_run_read_start(&query->agent->task_worker->runs, request->id, request->after,
                               &query->state.head, NEXT(self));
}

static Op *begin_if_new(void *self) {
    Query *query = self;
    const WorkRequest *request = &query->request;
    if (query->state.head.id)
        return NULL;
    if (request->after || !request->task || !request->caller)
        return sequence_check(
            self, error_new(ERR_NOT_FOUND, "the journal of %s has lost this Task run", query->agent->name));
    AUTO(Task) task = NULL;
    Error *err = task_from_json(request->task, &task);
    if (err)
        return sequence_check(self, err);
    work_begin(query->agent, request->id, task, request->caller, request->yolo);
    return read_state(self);
}

static Op *give_state(void *self) {
    Query *query = self;
    if (!query->state.head.id)
        return sequence_check(self, error_new(ERR_UNAVAILABLE, "%s is stopping", query->agent->name));
    return sequence_end(self, NULL, task_state_encode(&work_state_rows, &query->state.head));
}

static Op *send_outputs(void *self) {
    Query *query = self;
    TaskFiles files = query->state.files;
    if (query->state.outcome != TASK_COMPLETED)
        return sequence_check(self,
                              error_new(ERR_CONFLICT, "only a Task run that has completed has outputs"));
    if (query->path) {
        files = (TaskFiles){MAP_FIND(files, query->path), 1};
        if (!files.items)
            return sequence_check(self, error_new(ERR_NOT_FOUND, "the Task has no output %s", query->path));
    }
    int fd = query->fd;
    query->fd = -1;
    return folder_send_start(query->request.id, &files, !query->path, fd, NEXT(self));
}

Op *worker_outputs_start(Agent *agent, const char *id, const char *path, int fd, Then then) {
    static Step *const steps[] = {read_state, send_outputs, NULL};
    Query *query = query_new(agent, &(WorkRequest){.id = (char *)id}, fd, then);
    query->path = xstrdup(path);
    return sequence_run(query, steps);
}

static Op *discard_start(Agent *agent, const char *id, Then then) {
    Op *all = op_all(false, then);
    store_task_work_remove_start(agent->store, id, op_all_slot(all));
    if (toolhost_workspace())
        folder_remove_start(id, op_all_slot(all));
    return all;
}

Op *worker_serve_start(Agent *agent, WorkAction action, const WorkRequest *request, Then then) {
    static Step *const follow[] = {read_state, begin_if_new, give_state, NULL};
    bool needs_workspace = action == WORK_CHECK || action == WORK_PREPARE || action == WORK_LIST;
    Error *err = needs_workspace ? check_workspace(agent) : NULL;
    if (!err && action != WORK_CHECK)
        err = check_id(request->id);
    if (err)
        return op_return(err, NULL, then);
    switch (action) {
    case WORK_PREPARE:
        return folder_make_start(request->id, then);
    case WORK_LIST:
        return folder_list_start(request->id, request->hashed, then);
    case WORK_FOLLOW:
        return sequence_run(query_new(agent, request, -1, then), follow);
    case WORK_LOG:
        return task_log_read_start(agent->store, request->id, request->from, then);
    case WORK_DISCARD:
        return discard_start(agent, request->id, then);
    default:
        return op_return(NULL, json_object(), then);
    }
}
