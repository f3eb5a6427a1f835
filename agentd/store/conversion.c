/* One transaction renames format 1's tables to `old_runs` and `old_records`, and creates format 2's. Then the
 * runs move over in the order of their numbers, a batch at a time, and at last the old tables are dropped.
 *
 * Invariants:
 * - A row is deleted from an old table only by the transaction that writes it to a new one. So a kill or a
 *   full disk loses nothing, and the new rows take the pages that the old ones leave.
 * - A run's row moves after its last record. So the new tables alone say where to go on.
 * - A record that cannot be read keeps its place, and fails those who read it, as it did before. If a damaged
 *   page keeps old rows from being deleted, the old tables stay in the file under other names.
 * - A batch is read before its transaction begins, since SQLite writes nothing in one that has met damage. */
#include "agentd/store/conversion.h"

#include <sqlite3.h>

#include "agentd/store/batches.h"
#include "agentd/store/records.h"
#include "agentd/store/threads.h"

#define HAS_OLD_TABLES "EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'old_runs')"
#define RUN_COLUMNS                                                                                          \
    "number, trace_id, root_trace_id, caller, thread_id, idempotency_key, settings, status, ended_record,"   \
    " ended_ms, unsettled"

/* One thing to write: a record, or the row of a run whose records are done. */
typedef struct {
    int64_t id; /* of the record, or the run's number */
    bool is_run;
    char *type;
    PackedJson record;
    json_t *later;
    bool is_linked; /* to the run before it in its thread */
} Move;

typedef struct {
    int64_t number;
    int64_t next_id, ended_id; /* the second is 0 if it has not ended */
    int64_t moved_id;          /* the records up to here were moved by an earlier daemon */
    bool names_thread, is_settled, is_forgotten;
    RunUpgrade *upgrade; /* NULL between two runs */
} OldRun;

typedef struct {
    Op op;
    const char *agent;
    const RunUpgrader *upgrader;
    ConversionProgress *progress;
    bool has_begun, has_read_all, keeps_old_rows;
    OldRun run;
    Move batch[BATCH_ROWS];
    size_t batch_count, batch_bytes;
} Conversion;

Op *store_needs_conversion_start(Store *store, Then then) {
    return db_queue_query_start(
        store->journal, as_value, then,
        "SELECT 'true' AS needed_json FROM pragma_user_version WHERE user_version = 1 OR " HAS_OLD_TABLES,
        "");
}

/* The tables. */

static Error *replace_tables(Database *db, void *unused) {
    /* Overwriting the indexes, which hold only ids, would take room for all of them at once. */
    return database_run_script(
               db, "PRAGMA secure_delete = FAST;"
                   "DROP TRIGGER run_removed; DROP TRIGGER run_start_kept; DROP VIEW run_starts;"
                   "DROP INDEX runs_by_trace; DROP INDEX runs_by_thread;"
                   "DROP INDEX runs_by_key; DROP INDEX runs_unsettled;"
                   "PRAGMA secure_delete = ON;"
                   "ALTER TABLE runs RENAME TO old_runs; ALTER TABLE records RENAME TO old_records;"
                   "PRAGMA user_version = 2")
               ?: database_run_script(db, "UPDATE items SET number = " RUN_UNKNOWN " WHERE store = 'results'")
               ?: database_run_script(db, schema_run_tables());
}

static Error *begin(Database *db, Conversion *conversion) {
    int64_t is_resumed = 0, runs = 0;
    /* This reads every row, so a journal whose runs cannot be listed stays in format 1. */
    Error *err = database_integer(db, &is_resumed, "SELECT " HAS_OLD_TABLES, "")
                     ?: database_integer(db, &runs,
                                         is_resumed ? "SELECT count(*) FROM old_runs"
                                                    : "SELECT count(settings) FROM runs",
                                         "");
    if (!err && !is_resumed)
        err = batch_commit(db, replace_tables, NULL);
    err = err ?: database_integer(db, &conversion->run.number, "SELECT max(number) FROM runs", "");
    conversion->progress->runs = runs;
    conversion->has_begun = !err;
    return err;
}

static Error *drop_old_tables(Database *db, void *unused) {
    return database_run_script(db, "DROP TABLE old_records; DROP TABLE old_runs");
}

static Error *keep_old_tables(Database *db, void *unused) {
    return database_run_script(
        db, "ALTER TABLE old_records RENAME TO damaged_records; ALTER TABLE old_runs RENAME TO damaged_runs");
}

static Error *end(Database *db) {
    int64_t has_rows = 0;
    AUTO(Error) err =
        database_integer(db, &has_rows, "SELECT 1 FROM old_records UNION ALL SELECT 1 FROM old_runs", "");
    if (err && !database_is_damage(err))
        return MOVE(err);
    return batch_commit(db, err || has_rows ? keep_old_tables : drop_old_tables, NULL);
}

/* Reading a batch. */

static Error *open_next_run(Database *db, Conversion *conversion) {
    AUTO(json_t) rows = NULL;
    Error *err = database_query(
        db, &rows,
        "SELECT number, thread_id, ended_record, unsettled, (SELECT max(id) FROM records) AS moved"
        " FROM old_runs WHERE number > ? ORDER BY number LIMIT 1",
        "i", conversion->run.number);
    const json_t *row = json_array_get(rows, 0);
    conversion->has_read_all = !err && !row;
    if (row)
        conversion->run = (OldRun){.number = jint(row, "number"),
                                   .next_id = record_id(jint(row, "number"), 0),
                                   .ended_id = jint(row, "ended_record"),
                                   .moved_id = jint(row, "moved"),
                                   .names_thread = jget(row, "thread_id"),
                                   .is_settled = !jget(row, "unsettled"),
                                   .upgrade = conversion->upgrader->begin(conversion->agent)};
    return err;
}

static void close_run(Conversion *conversion) {
    OldRun *run = &conversion->run;
    conversion->batch[conversion->batch_count++] =
        (Move){.id = run->number,
               .is_run = true,
               .later = conversion->upgrader->later(run->upgrade),
               .is_linked = run->names_thread && run->ended_id && !run->is_forgotten};
    conversion->upgrader->free(MOVE(run->upgrade));
}

static void fold(Conversion *conversion, json_t *record) {
    conversion->upgrader->add_record(conversion->run.upgrade, record);
    if (jstr_is(record, "type", "ended"))
        conversion->run.is_forgotten = jbool(record, "forgotten");
}

/* After a restart, the run that was under way is folded again from its start. */
static Error *fold_moved_record(Database *db, Conversion *conversion) {
    AUTO(json_t) record = NULL;
    AUTO(Error) err = record_read(db, conversion->run.next_id++, NULL, &conversion->batch_bytes, &record);
    if (record)
        fold(conversion, record);
    bool was_moved_unreadable = database_is_damage(err) && err->kind == ERR_FAILED;
    return was_moved_unreadable ? NULL : MOVE(err);
}

/* A body that is not a JSON object is copied as it is, up to any zeros. */
static void add_record(Conversion *conversion, int64_t id, const char *body, size_t length) {
    Move *move = &conversion->batch[conversion->batch_count++];
    AUTO(json_t) record = json_loadb(body, length, JSON_ALLOW_NUL, NULL);
    *move = (Move){.id = id, .type = xstrdup(jstr(record, "type"))};
    if (json_is_object(record)) {
        fold(conversion, record);
        packed_json_init(&move->record, record);
    } else {
        size_t kept = strnlen(body, length);
        buf_add(&move->record.body, kept ? body : "?", MAX(kept, 1));
        move->record.size = length;
    }
    conversion->batch_bytes += length;
    conversion->run.next_id = id + 1;
}

/* Only an `ended` record tells how many records a run has at least. Past that, the damage may be the next
 * run's, so only a run that would be resumed is marked as unreadable. */
static void pass_damage(Conversion *conversion) {
    OldRun *run = &conversion->run;
    bool is_within = run->next_id <= run->ended_id;
    if (is_within || !run->is_settled)
        add_record(conversion, run->next_id, "", 0);
    if (!is_within)
        close_run(conversion);
}

static Error *read_record(Database *db, Conversion *conversion) {
    OldRun *run = &conversion->run;
    Rows found =
        database_select(db, "SELECT id, body FROM old_records WHERE id BETWEEN ? AND ? ORDER BY id LIMIT 1",
                        "ii", run->next_id, record_id(run->number, UINT32_MAX));
    bool is_found = rows_next(&found);
    if (is_found) {
        /* Unlike text, bytes come without a copy, which could fail and pass for an empty record. */
        const char *body = sqlite3_column_blob(found.row, 1);
        add_record(conversion, sqlite3_column_int64(found.row, 0), body ?: "",
                   (size_t)sqlite3_column_bytes(found.row, 1));
    }
    AUTO(Error) err = rows_end(&found);
    if (database_is_damage(err))
        pass_damage(conversion);
    else if (err)
        return MOVE(err);
    else if (!is_found)
        close_run(conversion);
    return NULL;
}

static Error *read_batch(Database *db, Conversion *conversion) {
    const OldRun *run = &conversion->run;
    Error *err = NULL;
    /* A step may add two moves. */
    while (!err && !conversion->has_read_all && conversion->batch_count + 2 <= BATCH_ROWS &&
           conversion->batch_bytes < BATCH_BYTES)
        if (!run->upgrade)
            err = open_next_run(db, conversion);
        else if (run->next_id <= run->moved_id)
            err = fold_moved_record(db, conversion);
        else
            err = read_record(db, conversion);
    return err;
}

/* Writing it. */

static Error *write_run(Database *db, const Move *move) {
    Error *err = database_query(db, NULL,
                                "INSERT INTO runs (" RUN_COLUMNS ", later) SELECT " RUN_COLUMNS
                                ", ? FROM old_runs WHERE number = ?",
                                "ji", move->later, move->id);
    return err ?: move->is_linked ? thread_link_run(db, move->id) : NULL;
}

static Error *delete_old_row(Database *db, const Move *move) {
    return database_query(db, NULL,
                          move->is_run ? "DELETE FROM old_runs WHERE number = ?"
                                       : "DELETE FROM old_records WHERE id = ?",
                          "i", move->id);
}

static Error *write_batch(Database *db, void *self) {
    const Conversion *conversion = self;
    const Move *last = conversion->batch + conversion->batch_count;
    Error *err = NULL;
    for (const Move *move = conversion->batch; !err && move < last; move++) {
        err = move->is_run ? write_run(db, move) : record_write(db, move->id, move->type, &move->record);
        if (!err && !conversion->keeps_old_rows)
            err = delete_old_row(db, move);
    }
    return err;
}

static void clear_batch(Conversion *conversion) {
    for (Move *move = conversion->batch; move < conversion->batch + conversion->batch_count; move++) {
        conversion->progress->runs_done += move->is_run;
        free(move->type);
        packed_json_clear(&move->record);
        json_decref(move->later);
    }
    conversion->batch_count = conversion->batch_bytes = 0;
}

static Error *commit_batch(Database *db, Conversion *conversion) {
    conversion->keeps_old_rows = false;
    Error *err = batch_commit(db, write_batch, conversion);
    if (database_is_damage(err)) {
        error_free(err);
        conversion->keeps_old_rows = true;
        err = batch_commit(db, write_batch, conversion);
    }
    if (!err)
        clear_batch(conversion);
    return err;
}

static Error *next_batch(Database *db, void *self, bool *is_done) {
    Conversion *conversion = self;
    if (!conversion->has_begun)
        return begin(db, conversion);
    if (!conversion->has_read_all || conversion->batch_count)
        return read_batch(db, conversion) ?: commit_batch(db, conversion);
    Error *err = end(db);
    *is_done = !err;
    return err;
}

static void conversion_clear(void *self) {
    Conversion *conversion = self;
    clear_batch(conversion);
    conversion->upgrader->free(conversion->run.upgrade);
}

Op *store_convert_start(Store *store, const RunUpgrader *upgrader, ConversionProgress *progress, Then then) {
    static const OpType type = {.size = sizeof(Conversion), .clear = conversion_clear};
    Conversion *conversion = op_new(&type, then);
    conversion->agent = store->agent;
    conversion->upgrader = upgrader;
    conversion->progress = progress;
    batches_start(store, store->journal, next_batch, conversion, true, THEN(conversion, op_forward));
    return &conversion->op;
}
