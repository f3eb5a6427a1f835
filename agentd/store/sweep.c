#include "agentd/store/sweep.h"

#include "agentd/store/journal.h"

#define BEGUN_BEFORE "root_trace_id < printf('%012x', ?1)"

static void surveyed(Error *err, json_t *rows, void *op) {
    json_t *roots = json_array();
    EACH_ITEM(rows, row)
        json_array_append(roots, jget(row, "root_trace_id"));
    json_decref(rows);
    op_finish(op, err, roots);
}

Op *sweep_survey_start(int64_t before_ms, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    journal_query_start((Then){op, surveyed, op},
                        "SELECT DISTINCT root_trace_id FROM runs AS old WHERE " BEGUN_BEFORE
                        " AND (unsettled OR ended_ms >= ?1 OR EXISTS (SELECT 1 FROM runs"
                        "  WHERE thread_id = coalesce(old.thread_id, old.trace_id) AND caller = old.caller"
                        "  AND (unsettled OR ended_ms >= ?1)))",
                        "i", before_ms);
    return op;
}

typedef struct {
    Op op;
    int64_t before_ms, after_number, count;
    json_t *keep;
} Sweep;

static void remove_batch(Sweep *sweep);

static void batch_removed(Error *err, json_t *rows, void *user) {
    Sweep *sweep = user;
    sweep->count += (int64_t)json_array_size(rows);
    EACH_ITEM(rows, row)
        sweep->after_number = MAX(sweep->after_number, jint(row, "number"));
    if (json_array_size(rows) && !op_stopped(&sweep->op))
        remove_batch(sweep);
    else
        op_finish(&sweep->op, err, json_integer(sweep->count));
    json_decref(rows);
}

/* Triggers take each run's records with it. Runs go on being served between batches. */
static void remove_batch(Sweep *sweep) {
    journal_query_start(
        THEN(sweep, batch_removed),
        "DELETE FROM runs WHERE number IN (SELECT number FROM runs WHERE number > ?2 AND " BEGUN_BEFORE
        " AND unsettled IS NULL AND root_trace_id NOT IN (SELECT value FROM json_each(?3))"
        " ORDER BY number LIMIT 1000) RETURNING number",
        "iij", sweep->before_ms, sweep->after_number, sweep->keep);
    journal_write("PRAGMA incremental_vacuum", "");
}

static void sweep_clear(void *self) {
    json_decref(((Sweep *)self)->keep);
}

Op *sweep_start(int64_t before_ms, const json_t *keep, Then then) {
    static const OpType type = {.size = sizeof(Sweep), .clear = sweep_clear};
    Sweep *sweep = op_new(&type, then);
    sweep->before_ms = before_ms;
    sweep->keep = json_share(keep);
    remove_batch(sweep);
    return &sweep->op;
}
