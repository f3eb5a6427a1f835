/* The Task runs that are in progress in one half, the agent's or the front door's, and their saving.
 *
 * - A run's state is saved whole, and its owner acts on a change only once that is on disk. So the next
 * daemon goes on from the stored state alone.
 * - A reader sees only saved states, and never an older one after a newer.
 * - A save is tried again for as long as the disk fails. Each try writes the current state under a new
 *   version, so a late one cannot put an older state over a newer.
 * - A run is in `live` from its creation until its Op ends: after its last save, or at a halt. */
#pragma once

#include "agentd/store/tasks.h"
#include "agentd/tasks/task_state.h"
#include "lib/base/map.h"

typedef struct {
    OpType op_type;       /* of a struct that starts with a LiveTaskRun; `clear` calls task_run_clear() */
    const RowTable *rows; /* of the state */
    size_t state_offset;  /* in that struct */
    /* `json` is the encoded state. `definition` is NULL once the run has been saved. */
    Op *(*save_start)(Store *store, const TaskRunHead *state, const json_t *json, const json_t *definition,
                      Then then);
    Op *(*load_start)(Store *store, const char *id, StoredTaskRunVisit *visit, Then then);
} TaskRunType;

typedef struct {
    const TaskRunType *type;
    Store *store;
    Map live; /* by id */
} TaskRunSet;

typedef struct {
    Op op; /* the parent of its work */
    TaskRunSet *set;
    TaskRunHead *state;
    json_t *saved; /* the encoded state that is on disk, or NULL */
    int64_t saved_version;
    LIST_HEAD(, TaskRunReader) readers;
} LiveTaskRun;

/* Adds a run, and gives its otherwise zeroed struct. Takes the members of `state`. */
void *task_run_new(TaskRunSet *set, const TaskRunHead *state);
/* Likewise from the store. Gives NULL for one that is live already, or cannot be read, which is logged. */
void *task_run_restore(TaskRunSet *set, const StoredTaskRun *stored);
void task_run_clear(void *run);

/* Saves the state as it is now. `then` (or NULL) gets the run afterwards, unless that has stopped. */
void task_run_save(LiveTaskRun *run, Callback *then);
/* The `then` of the last save. */
void task_run_end(void *run);
/* Replaces `*state` with the saved one, once its version is above `after` or the run is no longer live. If
 * there is no such run, its `id` is NULL. A cancel or time-out leaves it as it was. */
Op *task_run_read_start(TaskRunSet *set, const char *id, int64_t after, TaskRunHead *state, Then then);
/* Stops the runs without saving, so that the next daemon resumes them. One that was never saved is left to
 * whoever made it. */
void task_runs_halt(TaskRunSet *set);
