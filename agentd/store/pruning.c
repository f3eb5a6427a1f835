/* Invariants: a thread is removed by one statement that also checks that all of it may go, so no thread is
 * ever left in part; and runs are taken in batches by number, so that no commit waits long. */
#include "agentd/store/pruning.h"

#include "agentd/store/internal.h"

#define BEGUN_BEFORE "root_trace_id < printf('%012x', ?1)"
#define IS_TOP "(root_trace_id = trace_id)"
#define IS_RECENT "(unsettled IS NOT NULL OR ended_ms >= ?1)"
#define IN_THREAD "caller = who AND (thread_id = thread OR (trace_id = thread AND thread_id IS NULL))"

Op *store_prune_survey_start(Store *store, int64_t before_ms, bool all_tops, Then then) {
    return db_queue_query_start(store->journal, as_values, then,
                                "SELECT DISTINCT root_trace_id FROM runs WHERE " BEGUN_BEFORE
                                " AND (" IS_RECENT " OR (?2 AND " IS_TOP "))",
                                "ii", before_ms, (int64_t)all_tops);
}

typedef struct {
    Op op;
    DbQueue *journal;
    int64_t before_ms, tops, after_number, count;
    json_t *keep;
} Sweep;

static void find_batch(Sweep *sweep);

static void batch_removed(Error *err, json_t *rows, void *user) {
    Sweep *sweep = user;
    sweep->count += (int64_t)json_array_size(rows);
    json_decref(rows);
    if (err || op_stopped(&sweep->op))
        op_finish(&sweep->op, err, NULL);
    else
        find_batch(sweep);
}

/* One statement, so a message to a thread comes either before it, and keeps the thread, or after it. Triggers
 * take each run's records with it. */
static void remove_threads(Sweep *sweep, int64_t last_number) {
    db_queue_query_start(
        sweep->journal, as_rows, THEN(sweep, batch_removed),
        "WITH threads AS MATERIALIZED (SELECT DISTINCT caller AS who, coalesce(thread_id, trace_id) AS thread"
        "  FROM runs WHERE number > ?3 AND number <= ?4 AND " BEGUN_BEFORE " AND " IS_TOP " = ?2),"
        " kept AS MATERIALIZED (SELECT value FROM json_each(?5)),"
        " idle AS MATERIALIZED (SELECT * FROM threads WHERE NOT EXISTS (SELECT 1 FROM runs WHERE " IN_THREAD
        "  AND (NOT " BEGUN_BEFORE " OR " IS_RECENT " OR root_trace_id IN kept)))"
        " DELETE FROM runs WHERE number IN (SELECT number FROM idle CROSS JOIN runs ON " IN_THREAD ")"
        " RETURNING number",
        "iiiij", sweep->before_ms, sweep->tops, sweep->after_number, last_number, sweep->keep);
    db_queue_write(sweep->journal, "PRAGMA incremental_vacuum", "");
    sweep->after_number = last_number;
}

static void batch_found(Error *err, json_t *rows, void *user) {
    Sweep *sweep = user;
    int64_t last_number = jint(json_array_get(rows, 0), "last");
    json_decref(rows);
    if (last_number && !op_stopped(&sweep->op))
        remove_threads(sweep, last_number);
    else
        op_finish(&sweep->op, err, json_integer(sweep->count));
}

/* Runs go on being served between batches. Each reads all of `keep`, so it grows with that. */
static void find_batch(Sweep *sweep) {
    db_queue_query_start(sweep->journal, as_rows, THEN(sweep, batch_found),
                         "SELECT max(number) AS last FROM (SELECT number FROM runs WHERE number > ?3"
                         " AND " BEGUN_BEFORE " AND " IS_TOP " = ?2 ORDER BY number LIMIT 1000 + ?4)",
                         "iiii", sweep->before_ms, sweep->tops, sweep->after_number,
                         (int64_t)json_array_size(sweep->keep) / 2);
}

static void pruning_clear(void *self) {
    json_decref(((Sweep *)self)->keep);
}

Op *store_prune_start(Store *store, int64_t before_ms, bool tops, const json_t *keep, Then then) {
    static const OpType type = {.size = sizeof(Sweep), .clear = pruning_clear};
    Sweep *sweep = op_new(&type, then);
    sweep->journal = store->journal;
    sweep->before_ms = before_ms;
    sweep->keep = json_share(keep);
    sweep->tops = tops;
    if (store_has_front(store)) /* for the Task runs that have gone */
        db_queue_write(store->front, "PRAGMA incremental_vacuum", "");
    find_batch(sweep);
    return &sweep->op;
}
