#include "agentd/tasks/task_run.h"

#include "lib/base/log.h"

enum { DISK_RETRY_MS = 1000 };

typedef struct TaskRunReader {
    Op op;
    TaskRunSet *set;
    TaskRunHead *out;
    int64_t after;
    bool is_listed;
    LIST_ENTRY(TaskRunReader) link;
} TaskRunReader;

void *task_run_new(TaskRunSet *set, const TaskRunHead *state) {
    LiveTaskRun *run = op_new(&set->type->op_type, DETACHED);
    run->set = set;
    run->state = memcpy((char *)run + set->type->state_offset, state, set->type->rows->size);
    run->saved_version = state->version;
    run->saved = state->version ? task_state_encode(set->type->rows, state) : NULL;
    map_put(&set->live, state->id, run);
    return run;
}

void *task_run_restore(TaskRunSet *set, const StoredTaskRun *stored) {
    TaskRunHead *state = xalloc(set->type->rows->size);
    AUTO(Error) err = task_state_decode(set->type->rows, stored->state, stored->definition, state);
    if (err)
        log_error(NULL, "%s", err->message);
    void *run = err || map_get(&set->live, state->id) ? NULL : task_run_new(set, state);
    if (!run)
        task_state_clear(set->type->rows, state);
    free(state);
    return run;
}

/* Reading. */

static void reader_clear(void *self) {
    TaskRunReader *reader = self;
    if (reader->is_listed)
        LIST_REMOVE(reader, link);
    reader->is_listed = false;
}

static void give_saved_state(TaskRunReader *reader, const LiveTaskRun *run) {
    const RowTable *rows = reader->set->type->rows;
    if (op_stopped(&reader->op))
        return;
    task_state_clear(rows, reader->out);
    Error *err = run->saved ? rows_read(rows, run->saved, reader->out) : NULL;
    reader->out->task = reader->out->id ? task_keep(run->state->task) : NULL;
    op_finish(&reader->op, err, NULL);
}

static void give_stored_state(const StoredTaskRun *stored, void *self) {
    TaskRunReader *reader = self;
    const RowTable *rows = reader->set->type->rows;
    task_state_clear(rows, reader->out);
    op_finish(&reader->op, task_state_decode(rows, stored->state, stored->definition, reader->out), NULL);
}

static void load_ended(Error *err, json_t *nothing, void *self) {
    TaskRunReader *reader = self;
    if (!err && !op_stopped(&reader->op)) /* no row came */
        task_state_clear(reader->set->type->rows, reader->out);
    op_finish(&reader->op, err, nothing);
}

Op *task_run_read_start(TaskRunSet *set, const char *id, int64_t after, TaskRunHead *state, Then then) {
    static const OpType type = {.size = sizeof(TaskRunReader), .clear = reader_clear};
    TaskRunReader *reader = op_new(&type, then);
    reader->set = set;
    reader->out = state;
    reader->after = after;
    LiveTaskRun *run = map_get(&set->live, id);
    if (!run) {
        set->type->load_start(set->store, id, give_stored_state, THEN(reader, load_ended));
    } else if (run->saved_version > after) {
        give_saved_state(reader, run);
    } else {
        reader->is_listed = true;
        LIST_INSERT_HEAD(&run->readers, reader, link);
    }
    return &reader->op;
}

/* Saving. */

typedef struct {
    Op op;
    LiveTaskRun *run;
    json_t *json; /* what is being written, and its version */
    int64_t version;
    Callback *then;
} Save;

static void publish(const Save *save) {
    LiveTaskRun *run = save->run;
    if (save->version <= run->saved_version)
        return;
    json_decref(run->saved);
    run->saved = json_incref(save->json);
    run->saved_version = save->version;
    TaskRunReader *reader;
    LIST_FOREACH(reader, &run->readers, link)
        if (save->version > reader->after)
            give_saved_state(reader, run);
}

static void write_state(Error *err, json_t *nothing, void *self);

static void state_written(Error *err, json_t *nothing, void *self) {
    Save *save = self;
    AUTO(Error) fault = err;
    json_decref(nothing);
    if (op_stopped(&save->op))
        return;
    if (fault) {
        op_sleep(DISK_RETRY_MS, THEN(save, write_state));
        return;
    }
    op_finish(&save->op, NULL, NULL);
    publish(save);
    if (save->then)
        save->then(save->run);
}

static void write_state(Error *err, json_t *nothing, void *self) {
    Save *save = self;
    error_free(err);
    if (op_stopped(&save->op))
        return;
    const LiveTaskRun *run = save->run;
    const TaskRunType *type = run->set->type;
    save->version = ++run->state->version;
    json_decref(save->json);
    save->json = task_state_encode(type->rows, run->state);
    type->save_start(run->set->store, run->state, save->json,
                     run->saved ? NULL : run->state->task->definition, THEN(save, state_written));
}

static void save_clear(void *self) {
    json_decref(((Save *)self)->json);
}

void task_run_save(LiveTaskRun *run, Callback *then) {
    static const OpType type = {.size = sizeof(Save), .clear = save_clear};
    Save *save = op_new(&type, THEN(run, NULL));
    save->run = run;
    save->then = then;
    write_state(NULL, NULL, save);
}

/* Ending. */

void task_run_end(void *run) {
    op_finish(run, NULL, NULL);
}

void task_run_clear(void *self) {
    LiveTaskRun *run = self;
    for (TaskRunReader *reader; (reader = LIST_FIRST(&run->readers));) {
        reader_clear(reader);
        give_saved_state(reader, run);
    }
    map_remove(&run->set->live, run->state->id);
    task_state_clear(run->set->type->rows, run->state);
    json_decref(run->saved);
}

void task_runs_halt(TaskRunSet *set) {
    EACH_ENTRY(LiveTaskRun, &set->live, run)
        if (run->state->version)
            task_run_end(run);
}
