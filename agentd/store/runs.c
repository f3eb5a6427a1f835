#include "agentd/store/runs.h"

#include "agentd/store/internal.h"

#define JOIN_RECORDS " CROSS JOIN records ON id BETWEEN number << 32 AND (number << 32) + 0xffffffff "
#define SELECT_RECORDS "SELECT number, body AS record_json FROM runs" JOIN_RECORDS

static int64_t record_id(int64_t number, size_t index) {
    return number << 32 | (int64_t)index;
}

static json_t *decode_totals(const json_t *rows, const Decoder *decoder) {
    const json_t *row = json_array_get(rows, 0);
    RunTotals *totals = decoder->target;
    totals->last_number = jint(row, "last_number");
    totals->crashed = jint(row, "crashed");
    totals->spent_today_usd = jnum(row, "spent_today");
    snprintf(totals->last_trace_id.text, sizeof totals->last_trace_id.text, "%s",
             jstr_or(row, "last_trace_id", ""));
    return NULL;
}

Op *store_runs_open_start(Store *store, RunTotals *totals, Then then) {
    Op *op = db_queue_query_start(
        store->journal, (Decoder){decode_totals, .target = totals}, then,
        "SELECT running AS crashed, (SELECT max(number) FROM runs) AS last_number,"
        " (SELECT max(trace_id) FROM runs) AS last_trace_id,"
        " (SELECT usd FROM spending WHERE day = unixepoch() / 86400) AS spent_today FROM daemon",
        "");
    db_queue_write(store->journal, "UPDATE daemon SET running = 1", "");
    return op;
}

void store_runs_close(Store *store) {
    db_queue_write(store->journal, "UPDATE daemon SET running = 0", "");
}

void store_run_add(Store *store, const NewRun *run) {
    const char *root = run->root_trace_id ?: run->trace_id;
    db_queue_write(
        store->journal,
        "INSERT INTO runs (number, trace_id, root_trace_id, caller, thread_id, idempotency_key, settings,"
        " unsettled) VALUES (?, ?, ?, ?, ?, ?, ?, 1)",
        "issssss", run->number, run->trace_id, root, run->caller, run->thread_id, run->idempotency_key,
        run->settings_hash);
    if (store_has_front(store) && text_is(root, run->trace_id))
        audit_copy_run_start(store, run->trace_id, run->caller, run->yolo);
}

uint64_t store_run_add_record(Store *store, int64_t number, size_t index, const json_t *record) {
    return db_queue_write(store->journal, "INSERT INTO records VALUES (?, ?)", "ij", record_id(number, index),
                          record);
}

void store_run_end(Store *store, int64_t number, const char *status, size_t ended_index, bool settled) {
    db_queue_write(store->journal,
                   "UPDATE runs SET status = ?, ended_record = ?, ended_ms = ?,"
                   " unsettled = nullif(?, 0) WHERE number = ?",
                   "siiii", status, record_id(number, ended_index), clock_unix_ms(), (int64_t)!settled,
                   number);
}

void store_settings_add(Store *store, const char *hash, const json_t *settings) {
    db_queue_write(store->journal, "INSERT OR IGNORE INTO settings VALUES (?, ?)", "sj", hash, settings);
}

void store_spending_add(Store *store, int64_t day, double usd) {
    db_queue_write(store->journal,
                   "INSERT INTO spending VALUES (?1, ?2) ON CONFLICT DO UPDATE SET usd = usd + ?2", "if", day,
                   usd);
}

/* There is a row for each record. */
static json_t *decode_runs(const json_t *rows, const Decoder *decoder) {
    for (size_t at = 0; at < json_array_size(rows);) {
        const json_t *first = json_array_get(rows, at);
        AUTO(json_t) records = json_array();
        StoredRun run = {jint(first, "number"), records, jget(first, "settings")};
        for (; at < json_array_size(rows) && jint(json_array_get(rows, at), "number") == run.number; at++)
            json_array_append(records, jget(json_array_get(rows, at), "record"));
        ((StoredRunVisit *)decoder->visit)(&run, decoder->target);
    }
    return NULL;
}

Op *store_run_by_trace_start(Store *store, const char *trace_id, StoredRunVisit *visit, Then then) {
    return db_queue_query_start(store->journal, VISITOR(decode_runs, visit, then), then,
                                SELECT_RECORDS "WHERE trace_id = ? ORDER BY id", "s", trace_id);
}

Op *store_run_by_key_start(Store *store, const char *caller, const char *key, StoredRunVisit *visit,
                           Then then) {
    return db_queue_query_start(store->journal, VISITOR(decode_runs, visit, then), then,
                                SELECT_RECORDS "WHERE caller = ? AND idempotency_key = ? ORDER BY number, id",
                                "ss", caller, key);
}

Op *store_runs_below_start(Store *store, const char *root_trace_id, StoredRunVisit *visit, Then then) {
    return db_queue_query_start(
        store->journal, VISITOR(decode_runs, visit, then), then,
        SELECT_RECORDS "WHERE root_trace_id = ?1 AND trace_id != ?1 ORDER BY number, id", "s", root_trace_id);
}

Op *store_runs_of_thread_start(Store *store, const char *caller, const char *thread_id, int64_t before,
                               StoredRunVisit *visit, Then then) {
    /* The plus keeps the planner on the thread's indexes. */
    return db_queue_query_start(
        store->journal, VISITOR(decode_runs, visit, then), then,
        SELECT_RECORDS "WHERE caller = ?1 AND (thread_id = ?2 OR (trace_id = ?2 AND thread_id IS NULL))"
                       " AND +number < ?3 AND body NOT LIKE '{\"type\":\"relay\"%' ORDER BY +number, id",
        "ssi", caller, thread_id, before);
}

Op *store_runs_unsettled_start(Store *store, StoredRunVisit *visit, Then then) {
    return db_queue_query_start(
        store->journal, VISITOR(decode_runs, visit, then), then,
        "SELECT number, body AS record_json, iif(id = number << 32,"
        " (SELECT body FROM settings WHERE hash = runs.settings), NULL) AS settings_json"
        " FROM runs INDEXED BY runs_unsettled" JOIN_RECORDS "WHERE unsettled = 1 ORDER BY number, id",
        "");
}

void store_grant_add(Store *store, const char *scope, const char *tool, int64_t run_number) {
    db_queue_write(store->journal, "INSERT OR IGNORE INTO grants VALUES (?, ?, ?)", "ssi", scope, tool,
                   run_number);
}

Op *store_grant_find_start(Store *store, const char *scope, const char *tool, Then then) {
    return db_queue_query_start(store->journal, as_value, then,
                                "SELECT 'true' AS found_json FROM grants WHERE scope = ? AND tool = ?", "ss",
                                scope, tool);
}

void store_background_save(Store *store, const char *trace_id, int64_t run_number, const char *thread,
                           const json_t *summary) {
    db_queue_write(store->journal,
                   "INSERT INTO background VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET body = ?4",
                   "sisj", trace_id, run_number, thread, summary);
}

Op *store_background_list_start(Store *store, const char *thread, Then then) {
    return db_queue_query_start(store->journal, as_values, then,
                                "SELECT body AS summary_json FROM background WHERE thread = ? ORDER BY rowid",
                                "s", thread);
}
