/* Invariants:
 * - One transaction checks that all of a thread may go, and removes it: it deletes its rows of `runs` or, if
 *   they are many, notes it in `pruned_threads`. So a message to it comes either before that, and keeps it,
 *   or after, and starts afresh. No thread goes on with a part of its history.
 * - A trigger notes each deleted run in `pruned_runs`. What those two tables list is deleted in batches,
 *   before any further thread is judged. If the daemon stops meanwhile, the next prune deletes the rest.
 * - Threads are judged at their first run, newest first. So one whose history is built on an older run (see
 *   `histories`) is gone by the time that the older is judged. */
#include "agentd/store/pruning.h"

#include <sqlite3.h>

#include "agentd/store/batches.h"
#include "agentd/store/hosts.h"
#include "agentd/store/records.h"
#include "agentd/store/reserve.h"
#include "agentd/store/threads.h"
#include "lib/base/sequence.h"

/* Deleting a run changes a row or two in each of several tables. */
enum { BATCH_RUNS = 64 };

#define BEGUN_BEFORE "root_trace_id < printf('%012x', ?1)"
#define IS_TOP "(root_trace_id = trace_id)"
#define IS_RECENT "(unsettled IS NOT NULL OR ended_ms >= ?1)"
/* The runs of the thread ?3 of the caller ?2: the one that gave it its id, if any, and those that named it.
 */
#define FIRST_RUN "runs WHERE trace_id = ?3 AND thread_id IS NULL AND caller = ?2"
#define LATER_RUNS "runs INDEXED BY runs_by_thread WHERE thread_id = ?3 AND caller = ?2"

Op *store_prune_survey_start(Store *store, int64_t before_ms, bool all_tops, Then then) {
    return db_queue_read_start(store->journal, as_values, then,
                               "SELECT DISTINCT root_trace_id FROM runs WHERE " BEGUN_BEFORE
                               " AND (" IS_RECENT " OR (?2 AND " IS_TOP "))",
                               "ii", before_ms, (int64_t)all_tops);
}

/* Records. */

/* One DELETE would take memory and log for all of a large record's blobs, so it first loses them one by one.
 */
static Error *drop_last_blob(Database *db, int64_t id) {
    return database_query(db, NULL,
                          "UPDATE blobs SET uses = uses - 1"
                          " WHERE id = (SELECT blobs ->> '$[#-1]' FROM records WHERE id = ?)",
                          "i", id)
               ?: database_query(db, NULL,
                                 "UPDATE records SET size = size - size / json_array_length(blobs),"
                                 " blobs = json_remove(blobs, '$[#-1]') WHERE id = ?",
                                 "i", id);
}

/* Deletes a record of the run, or a part of one, or forgets the run if it has none. */
static Error *delete_piece(Database *db, int64_t number, int64_t *bytes) {
    Rows last = database_select(db,
                                "SELECT id, size, json_array_length(blobs) FROM records"
                                " WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 1",
                                "ii", record_id(number, 0), record_id(number, UINT32_MAX));
    if (!rows_next(&last))
        return rows_end(&last)
                   ?: database_query(db, NULL, "DELETE FROM pruned_runs WHERE number = ?", "i", number);
    int64_t id = sqlite3_column_int64(last.row, 0), size = sqlite3_column_int64(last.row, 1),
            blobs = sqlite3_column_int64(last.row, 2);
    bool is_large = size > BATCH_BYTES && blobs > 1;
    *bytes += is_large ? size / blobs : size;
    return rows_end(&last)
               ?: is_large ? drop_last_blob(db, id)
                           : database_query(db, NULL, "DELETE FROM records WHERE id = ?", "i", id);
}

/* 0 if there is none. */
static Error *find_pruned_run(Database *db, int64_t *number) {
    return database_integer(db, number, "SELECT max(number) FROM pruned_runs", "");
}

static Error *delete_records(Database *db, void *unused) {
    Error *err = NULL;
    for (int64_t rows = 0, bytes = 0, number = 0; !err && rows < BATCH_ROWS && bytes < BATCH_BYTES; rows++) {
        err = find_pruned_run(db, &number);
        if (err || !number)
            break;
        err = delete_piece(db, number, &bytes);
    }
    return err;
}

/* Threads. */

typedef struct {
    int64_t below; /* the runs with lower numbers are still to be judged; 0 once all are */
    int64_t count; /* of runs removed */
    bool has_pruned_hosts;
} Progress;

typedef struct {
    Op op;
    int64_t before_ms, tops;
    json_t *kept; /* as keys: root trace ids, and the thread_key_of() and the base of each live run */
    Progress committed, pending;
} Sweep;

/* `candidate` is {number, caller, thread}. */
static Error *has_earlier_run(Database *db, const Sweep *sweep, const json_t *candidate, int64_t *has) {
    return database_integer(db, has,
                            "SELECT 1 FROM " FIRST_RUN " AND number < ?1 AND " IS_TOP " = ?4"
                            " UNION ALL SELECT 1 FROM " LATER_RUNS " AND number < ?1 AND " IS_TOP " = ?4",
                            "issi", jint(candidate, "number"), jstr(candidate, "caller"),
                            jstr(candidate, "thread"), sweep->tops);
}

#define REASONS_TO_KEEP                                                                                      \
    "SELECT root_trace_id, NOT " BEGUN_BEFORE " OR " IS_RECENT " OR EXISTS (SELECT 1 FROM histories"         \
    " JOIN runs AS heir ON heir.number = run WHERE base = runs.number AND heir.thread_id IS NOT ?3), "       \
    "number FROM "

static Error *must_stay(Database *db, const Sweep *sweep, const char *caller, const char *thread,
                        bool *stays) {
    /* Newest first, which is where a reason is most likely. */
    static const char *const parts[] = {REASONS_TO_KEEP LATER_RUNS " ORDER BY number DESC",
                                        REASONS_TO_KEEP FIRST_RUN};
    AUTO(char) name = thread_key_of(caller, thread);
    *stays = jget(sweep->kept, name);
    Error *err = NULL;
    for (size_t i = 0; i < COUNT(parts) && !err && !*stays; i++) {
        Rows runs = database_select(db, parts[i], "iss", sweep->before_ms, caller, thread);
        while (!*stays && rows_next(&runs))
            *stays = sqlite3_column_int(runs.row, 1) ||
                     jget(sweep->kept, (const char *)sqlite3_column_text(runs.row, 0)) ||
                     jget(sweep->kept, (const char *)sqlite3_column_text(runs.row, 2));
        err = rows_end(&runs);
    }
    return err;
}

/* Its oldest runs go at once, as the first may be a base of histories. Whatever else would reach a new thread
 * of that id goes too. */
static Error *remove_thread(Database *db, const char *caller, const char *thread, int64_t *count) {
    AUTO(json_t) rows = NULL;
    Error *err = database_query(db, &rows,
                                "DELETE FROM runs WHERE number IN (SELECT number FROM " FIRST_RUN
                                " UNION ALL SELECT number FROM " LATER_RUNS " LIMIT ?1) RETURNING number",
                                "iss", (int64_t)BATCH_RUNS, caller, thread);
    *count += (int64_t)json_array_size(rows);
    if (err || json_array_size(rows) < BATCH_RUNS)
        return err;
    static const char *const statements[] = {
        "INSERT INTO pruned_threads SELECT caller, thread_id, number FROM " LATER_RUNS
        " ORDER BY number DESC LIMIT 1",
        "DELETE FROM grants WHERE (SELECT caller, thread_id FROM runs WHERE number = run) = (?2, ?3)",
        "DELETE FROM background WHERE thread = ?2 || char(10) || ?3"};
    for (size_t i = 0; !err && i < COUNT(statements); i++)
        err = database_query(db, NULL, statements[i], "iss", (int64_t)0, caller, thread);
    return err;
}

static Error *delete_runs_of_pruned_thread(Database *db, void *self) {
    Sweep *sweep = self;
    AUTO(json_t) threads = NULL;
    AUTO(json_t) rows = NULL;
    Error *err = database_query(db, &threads, "SELECT * FROM pruned_threads LIMIT 1", "");
    const json_t *thread = json_array_get(threads, 0);
    const char *caller = jstr(thread, "caller"), *id = jstr(thread, "thread_id");
    err = err
              ?: database_query(db, &rows,
                                "DELETE FROM runs WHERE number IN (SELECT number FROM " LATER_RUNS
                                " AND number <= ?4 ORDER BY number LIMIT ?1) RETURNING number",
                                "issi", (int64_t)BATCH_RUNS, caller, id, jint(thread, "last"));
    sweep->pending = sweep->committed;
    sweep->pending.count += (int64_t)json_array_size(rows);
    /* The note goes with the last run, whose number a later daemon may give to a new one. */
    return err
               ?: database_query(
                      db, NULL,
                      "DELETE FROM pruned_threads WHERE NOT EXISTS (SELECT 1 FROM runs WHERE number = last)",
                      "");
}

static Error *judge(Database *db, Sweep *sweep, const json_t *candidate) {
    const char *caller = jstr(candidate, "caller"), *thread = jstr(candidate, "thread");
    int64_t is_later = 0;
    bool stays = false;
    Error *err = has_earlier_run(db, sweep, candidate, &is_later);
    if (!err && !is_later)
        err = must_stay(db, sweep, caller, thread, &stays);
    return err || is_later || stays ? err : remove_thread(db, caller, thread, &sweep->pending.count);
}

static Error *remove_threads(Database *db, void *self) {
    Sweep *sweep = self;
    AUTO(json_t) runs = NULL;
    Error *err =
        database_query(db, &runs,
                       "SELECT number, caller, coalesce(thread_id, trace_id) AS thread, " BEGUN_BEFORE
                       " AND " IS_TOP " = ?2 AS is_old FROM runs WHERE number < ?3"
                       " ORDER BY number DESC LIMIT ?4",
                       "iiii", sweep->before_ms, sweep->tops, sweep->committed.below, (int64_t)BATCH_ROWS);
    sweep->pending = (Progress){.count = sweep->committed.count};
    EACH_ITEM(runs, run) {
        if (err || sweep->pending.count - sweep->committed.count >= BATCH_RUNS)
            break;
        sweep->pending.below = jint(run, "number");
        if (jint(run, "is_old"))
            err = judge(db, sweep, run);
    }
    return err;
}

/* Saved tool results. A name starts with its time, and ends as the trace id of its run does. One whose run is
 * unknown stays with any run that was under way at its time. */

#define RUN_UNDER_WAY                                                                                        \
    "(SELECT 1 FROM runs WHERE trace_id < id AND (ended_ms IS NULL OR printf('%012x', ended_ms + 1) > id) "  \
    "ORDER BY trace_id DESC)"

static Error *delete_result(Database *db, void *row) {
    return database_query(db, NULL, "DELETE FROM items WHERE rowid = ?", "i", *(const int64_t *)row);
}

static Error *delete_result_unerased(Database *db, void *row) {
    Error *err = database_run_script(db, "PRAGMA secure_delete = FAST") ?: delete_result(db, row);
    error_free(database_run_script(db, "PRAGMA secure_delete = ON"));
    return err;
}

static Error *next_of_results(Database *db, const Sweep *sweep, bool *is_done) {
    int64_t row = 0;
    Error *err = database_integer(
        db, &row,
        "SELECT rowid FROM items WHERE store = 'results' AND id < printf('%012x', ?1) AND substr(id, 25, 8)"
        " NOT IN (SELECT substr(trace_id, 25) FROM runs WHERE trace_id < printf('%012x', ?1))"
        " AND (number IS NOT " RUN_UNKNOWN " OR " RUN_UNDER_WAY " IS NULL)",
        "i", sweep->before_ms);
    *is_done = !err && !row;
    if (!row)
        return err;
    err = batch_commit(db, delete_result, &row);
    if (!error_is(err, ERR_STORAGE))
        return err;
    /* Overwriting it takes as much room as it has. Its pages go all the same when the file shrinks. */
    error_free(err);
    return batch_commit(db, delete_result_unerased, &row);
}

/* The sweep. */

static Error *delete_hosts(Database *db, void *self) {
    Sweep *sweep = self;
    sweep->pending = sweep->committed;
    sweep->pending.has_pruned_hosts = true;
    return hosts_prune(db, sweep->before_ms);
}

static Error *next_of_sweep(Database *db, void *self, bool *is_done) {
    Sweep *sweep = self;
    int64_t pruned_run = 0, has_pruned_thread = 0;
    Error *err = find_pruned_run(db, &pruned_run)
                     ?: database_integer(db, &has_pruned_thread, "SELECT 1 FROM pruned_threads", "");
    if (err || pruned_run)
        return err ?: batch_commit(db, delete_records, NULL);
    if (has_pruned_thread)
        err = batch_commit(db, delete_runs_of_pruned_thread, sweep);
    else if (sweep->committed.below)
        err = batch_commit(db, remove_threads, sweep);
    else if (!sweep->committed.has_pruned_hosts)
        err = batch_commit(db, delete_hosts, sweep);
    else
        return next_of_results(db, sweep, is_done);
    if (!err)
        sweep->committed = sweep->pending;
    return err;
}

static void swept(Error *err, json_t *nothing, void *self) {
    Sweep *sweep = self;
    op_finish(&sweep->op, err, json_integer(sweep->committed.count));
}

static void sweep_clear(void *self) {
    json_decref(((Sweep *)self)->kept);
}

Op *store_prune_start(Store *store, const PruneOrder *order, Then then) {
    static const OpType type = {.size = sizeof(Sweep), .clear = sweep_clear};
    Sweep *sweep = op_new(&type, then);
    sweep->before_ms = order->before_ms;
    sweep->tops = order->tops;
    sweep->committed.below = INT64_MAX;
    sweep->kept = json_object();
    EACH_ITEM(order->keep, root)
        jset(sweep->kept, json_string_value(root) ?: "", json_true());
    EACH_ITEM(order->live_threads, thread) {
        AUTO(char) name = thread_key_of(json_string_value(json_array_get(thread, 0)),
                                        json_string_value(json_array_get(thread, 1)));
        AUTO(char) base = xformat("%lld", (long long)json_integer_value(json_array_get(thread, 2)));
        jset(sweep->kept, name, json_true());
        jset(sweep->kept, base, json_true());
    }
    store->pruned_before_ms = MAX(store->pruned_before_ms, order->before_ms);
    batches_start(store, store->journal, next_of_sweep, sweep, false, THEN(sweep, swept));
    return &sweep->op;
}

/* The last step. */

typedef struct {
    Sequence sequence;
    Store *store;
    int64_t audit_before_ms;
} Finish;

#define OLD_ENTRIES "audit WHERE id < printf('%012x', ?1)"

static Error *erase_entries(Database *db, void *self) {
    return database_query(db, NULL, "DELETE FROM audit WHERE id IN (SELECT id FROM " OLD_ENTRIES " LIMIT ?2)",
                          "ii", ((Finish *)self)->audit_before_ms, (int64_t)BATCH_ROWS);
}

static Error *next_of_audit(Database *db, void *self, bool *is_done) {
    int64_t is_left = 0;
    Error *err =
        database_integer(db, &is_left, "SELECT 1 FROM " OLD_ENTRIES, "i", ((Finish *)self)->audit_before_ms);
    *is_done = !err && !is_left;
    return is_left ? batch_commit(db, erase_entries, self) : err;
}

static Op *finish_journal(void *self) {
    Store *store = ((Finish *)self)->store;
    return batches_start(store, store->journal, next_of_audit, self, true, NEXT(self));
}

static Op *finish_front(void *self) {
    Store *store = ((Finish *)self)->store;
    return store_has_front(store) ? batches_start(store, store->front, next_of_audit, self, true, NEXT(self))
                                  : NULL;
}

static Op *renew_reserve(void *self) {
    store_prune_reserve_space(((Finish *)self)->store);
    return NULL;
}

Op *store_prune_finish_start(Store *store, int64_t audit_before_ms, Then then) {
    static Step *const steps[] = {finish_journal, finish_front, renew_reserve, NULL};
    Finish *finish = sequence_new(sizeof *finish, NULL, then);
    finish->store = store;
    finish->audit_before_ms = audit_before_ms;
    return sequence_run(finish, steps);
}

void store_prune_reserve_space(Store *store) {
    reserve_take(store->dir);
}
