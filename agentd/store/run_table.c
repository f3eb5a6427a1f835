#include "agentd/store/run_table.h"

#include "agentd/store/journal.h"

#define WITH_RECORDS                                                                                         \
    " FROM runs CROSS JOIN records ON id BETWEEN number << 32 AND (number << 32) + 0xffffffff "
#define SELECT_RECORDS "SELECT number, body AS record_json" WITH_RECORDS
#define IN_THREAD "(thread_id = ?2 OR (trace_id = ?2 AND thread_id IS NULL))"

Op *run_table_open_start(Then then) {
    Op *op = journal_query_start(
        then,
        "SELECT running AS crashed, (SELECT max(number) FROM runs) AS last_number,"
        " (SELECT max(trace_id) FROM runs) AS last_trace_id,"
        " (SELECT usd FROM spending WHERE day = unixepoch() / 86400) AS spent_today FROM daemon",
        "");
    journal_write("UPDATE daemon SET running = 1", "");
    return op;
}

void run_table_close(void) {
    journal_write("UPDATE daemon SET running = 0", "");
}

void run_table_add(int64_t number, const json_t *accepted) {
    journal_write(
        "INSERT INTO runs (number, trace_id, root_trace_id, caller, thread_id, idempotency_key, settings,"
        " unsettled) VALUES (?1, ?2, coalesce(?3, ?2), ?4, ?5, ?6, ?7, 1)",
        "issssss", number, jstr(accepted, "trace_id"), jstr(accepted, "root_trace_id"),
        jstr(accepted, "caller"), jstr(accepted, "thread_id"), jstr(accepted, "key"),
        jstr(accepted, "settings"));
}

uint64_t run_table_add_record(int64_t number, size_t place, const json_t *record) {
    return journal_write("INSERT INTO records VALUES (?, ?)", "ij", number << 32 | (int64_t)place, record);
}

uint64_t run_table_update(int64_t number, const json_t *ended, size_t ended_place, bool settled) {
    return journal_write("UPDATE runs SET status = ?, ended_record = ?, ended_ms = ?, unsettled = nullif(?, "
                         "0) WHERE number = ?",
                         "siiii", jstr(ended, "status"), number << 32 | (int64_t)ended_place, clock_unix_ms(),
                         (int64_t)!settled, number);
}

void run_table_add_settings(const char *hash, const json_t *settings) {
    journal_write("INSERT OR IGNORE INTO settings VALUES (?, ?)", "sj", hash, settings);
}

void run_table_add_spending(int64_t day, double usd) {
    journal_write("INSERT INTO spending VALUES (?1, ?2) ON CONFLICT DO UPDATE SET usd = usd + ?2", "if", day,
                  usd);
}

Op *run_table_by_trace_start(const char *trace_id, Then then) {
    return journal_query_start(then, SELECT_RECORDS "WHERE trace_id = ? ORDER BY id", "s", trace_id);
}

Op *run_table_below_start(const char *root_trace_id, Then then) {
    return journal_query_start(
        then, SELECT_RECORDS "WHERE root_trace_id = ?1 AND trace_id != ?1 ORDER BY number, id", "s",
        root_trace_id);
}

Op *run_table_by_key_start(const char *caller, const char *key, Then then) {
    return journal_query_start(then,
                               SELECT_RECORDS "WHERE caller = ? AND idempotency_key = ? ORDER BY number, id",
                               "ss", caller, key);
}

Op *run_table_thread_start(const char *caller, const char *thread_id, int64_t before, Then then) {
    /* What children said is no part of the conversation. The plus keeps the planner on the thread's indexes.
     */
    return journal_query_start(then,
                               SELECT_RECORDS
                               "WHERE caller = ?1 AND " IN_THREAD " AND +number < ?3"
                               " AND body NOT LIKE '{\"type\":\"relay\"%' ORDER BY +number, id",
                               "ssi", caller, thread_id, before);
}

Op *run_table_unsettled_start(Then then) {
    return journal_query_start(
        then,
        "SELECT number, body AS record_json,"
        " iif(id = number << 32, (SELECT body FROM settings WHERE hash = runs.settings), NULL) AS "
        "settings_json"
        " FROM runs INDEXED BY runs_unsettled CROSS JOIN records"
        " ON id BETWEEN number << 32 AND (number << 32) + 0xffffffff WHERE unsettled = 1 ORDER BY number, id",
        "");
}
