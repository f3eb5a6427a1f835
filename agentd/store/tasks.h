/* Tasks and their runs at the front door, and the work on them and its log at the agent that does it. */
#pragma once

#include "agentd/store/store.h"

/* The Tasks created on the running swarm. Saving adds or replaces. */
void store_task_save(Store *store, const char *name, const json_t *definition);
void store_task_remove(Store *store, const char *name);
/* Gives an array of the definitions, oldest first. */
Op *store_tasks_load_start(Store *store, Then then);

/* A Task run, or the work on one, as it is read back. */
typedef struct {
    const json_t *state, *definition;
    int64_t older; /* only in a page: what to pass as `before` for the runs after this one, or 0 if none */
} StoredTaskRun;
typedef void StoredTaskRunVisit(const StoredTaskRun *run, void *user);

/* The store looks into `state` for `chain`, `materials_from` and `work.files`. */
typedef struct {
    const char *id;
    const json_t *state;
    const char *status; /* NULL until it has ended */
    int64_t settled_ms; /* 0 until it has also passed its chain on */
    /* The rest never change, and are given only until a save has succeeded. `key` may be NULL. */
    const json_t *definition;
    const char *task, *agent, *caller, *key;
} TaskRunRow;

/* Fails if the disk refuses it, and is then not tried again. */
Op *store_task_run_save_start(Store *store, const TaskRunRow *row, Then then);
void store_task_run_remove(Store *store, const char *id);
Op *store_task_run_load_start(Store *store, const char *id, StoredTaskRunVisit *visit, Then then);
Op *store_task_runs_unsettled_start(Store *store, StoredTaskRunVisit *visit, Then then);
/* Gives the id of the run with that idempotency key, or NULL. */
Op *store_task_run_by_key_start(Store *store, const char *key, Then then);
/* Visits one run, if there is any, that settled before then and that no unsettled chain draws on. */
Op *store_task_run_prunable_start(Store *store, int64_t before_ms, StoredTaskRunVisit *visit, Then then);

/* A NULL or 0 matches any run. */
typedef struct {
    const char *task, *caller;
    const char *status; /* "unfinished" for those that have none */
    int64_t before, limit;
} TaskRunFilter;

/* Visits a page of runs, newest first. */
Op *store_task_runs_list_start(Store *store, const TaskRunFilter *filter, StoredTaskRunVisit *visit,
                               Then then);

/* `definition` is given only until a save has succeeded; `ended_ms` is 0 until it has ended. Fails if the
 * disk refuses it, and is then not tried again. */
Op *store_task_work_save_start(Store *store, const char *id, const json_t *state, const json_t *definition,
                               int64_t ended_ms, Then then);
Op *store_task_work_load_start(Store *store, const char *id, StoredTaskRunVisit *visit, Then then);
Op *store_task_work_unfinished_start(Store *store, StoredTaskRunVisit *visit, Then then);
/* Removes its log too. */
Op *store_task_work_remove_start(Store *store, const char *id, Then then);

void store_task_log_append(Store *store, const char *id, const char *text);
/* Gives a string: the log from the byte `from`, to the end of the last append that lies within `max_bytes`.
 */
Op *store_task_log_read_start(Store *store, const char *id, int64_t from, int64_t max_bytes, Then then);

/* Finding completed Task runs whose outputs another may start from, among those of `owner` unless that is
 * NULL. */

typedef struct {
    const char *id, *task, *agent;
    const json_t *files;   /* [{path, blake2b}] */
    const json_t *lineage; /* {Task: id of the run that this one descends from} */
} TaskOutputs;
typedef void TaskOutputsVisit(const TaskOutputs *outputs, void *user);

/* `ids` is an array. Oldest first. */
Op *store_task_outputs_by_id_start(Store *store, const char *owner, const json_t *ids,
                                   TaskOutputsVisit *visit, Then then);
/* The newest run of any of `tasks` that descends from the same outputs as `lineage`, wherever both name a
 * Task. A Task, `own`, may always build on its own earlier runs. */
Op *store_task_outputs_latest_start(Store *store, const char *owner, const json_t *tasks,
                                    const json_t *lineage, const char *own, TaskOutputsVisit *visit,
                                    Then then);
/* The runs whose outputs are all in `files`, {path: blake2b}: `preferred` first, then the newest. A Task is
 * visited more than once only if its runs descend from different outputs of the `needed` Tasks. */
Op *store_task_outputs_by_content_start(Store *store, const char *owner, const json_t *files,
                                        const json_t *needed, const char *preferred, TaskOutputsVisit *visit,
                                        Then then);
