/* What the files of agentd/store share. */
#pragma once

#include "agentd/store/db_queue.h"
#include "agentd/store/store.h"

/* Ids are lower-case hex. */
#define AFTER_EVERY_ID "g"

/* The `number` in `items` of a saved result from format 1, whose name does not tell its run. A 0 takes no
 * more room than a NULL, so setting it does not write the result again. */
#define RUN_UNKNOWN "0"

struct Store {
    DbQueue *journal, *front; /* the same, where there is only one file */
    bool has_journal;
    bool has_change_index; /* this process has asked for it: see run_lists.c */
    char *dir, *agent;
    char *front_dir;          /* the folder of `front` */
    int64_t pruned_before_ms; /* the latest cut-off of any prune in this process */
};

static inline bool store_has_front(const Store *store) {
    return store->front != store->journal;
}

/* The journal, and then the front store if there is one. */
#define EACH_FILE(store, file)                                                                               \
    for (DbQueue *file = (store)->journal; file; file = file == (store)->front ? NULL : (store)->front)

/* Copies the start of a top run to the front store's audit trail. */
void audit_copy_run_start(Store *store, const char *trace_id, const char *caller, bool yolo);
