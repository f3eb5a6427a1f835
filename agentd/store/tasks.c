#include "agentd/store/tasks.h"

#include "agentd/store/internal.h"

void store_task_save(Store *store, const char *name, const json_t *definition) {
    db_queue_write(store->front, "INSERT INTO tasks VALUES (?1, ?2) ON CONFLICT DO UPDATE SET task = ?2",
                   "sj", name, definition);
}

void store_task_remove(Store *store, const char *name) {
    db_queue_write(store->front, "DELETE FROM tasks WHERE name = ?", "s", name);
}

Op *store_tasks_load_start(Store *store, Then then) {
    return db_queue_query_start(store->front, as_values, then,
                                "SELECT task AS task_json FROM tasks ORDER BY rowid", "");
}

#define SELECT_RUN "SELECT sheet AS state_json, definition AS definition_json"

static json_t *decode_runs(const json_t *rows, const Decoder *decoder) {
    EACH_ITEM(rows, row) {
        StoredTaskRun run = {jget(row, "state"), jget(row, "definition"), jint(row, "older")};
        ((StoredTaskRunVisit *)decoder->visit)(&run, decoder->target);
    }
    return NULL;
}

Op *store_task_run_save_start(Store *store, const TaskRunRow *row, Then then) {
    if (!row->definition)
        return db_queue_query_start(
            store->front, as_nothing, then,
            "UPDATE task_runs SET sheet = ?, status = ?, settled = nullif(?, 0) WHERE id = ?", "jsis",
            row->state, row->status, row->settled_ms, row->id);
    return db_queue_query_start(
        store->front, as_nothing, then,
        "INSERT INTO task_runs (sheet, status, settled, id, task, agent, caller, key, definition)"
        " VALUES (?1, ?2, nullif(?3, 0), ?4, ?5, ?6, ?7, ?8, ?9)"
        " ON CONFLICT (id) DO UPDATE SET sheet = ?1, status = ?2, settled = nullif(?3, 0)",
        "jsisssssj", row->state, row->status, row->settled_ms, row->id, row->task, row->agent, row->caller,
        row->key, row->definition);
}

void store_task_run_remove(Store *store, const char *id) {
    db_queue_write(store->front, "DELETE FROM task_runs WHERE id = ?", "s", id);
}

Op *store_task_run_load_start(Store *store, const char *id, StoredTaskRunVisit *visit, Then then) {
    return db_queue_query_start(store->front, VISITOR(decode_runs, visit, then), then,
                                SELECT_RUN " FROM task_runs WHERE id = ?", "s", id);
}

Op *store_task_runs_unsettled_start(Store *store, StoredTaskRunVisit *visit, Then then) {
    return db_queue_query_start(store->front, VISITOR(decode_runs, visit, then), then,
                                SELECT_RUN " FROM task_runs WHERE settled IS NULL", "");
}

Op *store_task_run_by_key_start(Store *store, const char *key, Then then) {
    return db_queue_query_start(store->front, as_value, then, "SELECT id FROM task_runs WHERE key = ?", "s",
                                key);
}

Op *store_task_run_prunable_start(Store *store, int64_t before_ms, StoredTaskRunVisit *visit, Then then) {
    return db_queue_query_start(
        store->front, VISITOR(decode_runs, visit, then), then,
        SELECT_RUN " FROM task_runs WHERE settled < ? AND id NOT IN (SELECT value FROM "
                   "task_runs AS live, json_each(live.sheet, '$.chain') WHERE live.settled IS NULL) LIMIT 1",
        "i", before_ms);
}

Op *store_task_runs_list_start(Store *store, const TaskRunFilter *filter, StoredTaskRunVisit *visit,
                               Then then) {
    return db_queue_read_start(
        store->front, VISITOR(decode_runs, visit, then), then,
        SELECT_RUN ", number * lead(1) OVER (ORDER BY number DESC) AS older FROM task_runs"
                   " WHERE number < ?1 AND (?2 IS NULL OR task = ?2) AND (?3 IS NULL OR caller = ?3)"
                   " AND (?5 IS NULL OR coalesce(status, 'unfinished') = ?5) ORDER BY number DESC LIMIT ?4",
        "issis", filter->before ?: INT64_MAX, filter->task, filter->caller, filter->limit, filter->status);
}

Op *store_task_work_save_start(Store *store, const char *id, const json_t *state, const json_t *definition,
                               int64_t ended_ms, Then then) {
    if (!definition)
        return db_queue_query_start(store->journal, as_nothing, then,
                                    "UPDATE task_work SET ended = nullif(?, 0), sheet = ? WHERE id = ?",
                                    "ijs", ended_ms, state, id);
    return db_queue_query_start(store->journal, as_nothing, then,
                                "INSERT OR REPLACE INTO task_work VALUES (?, nullif(?, 0), ?, ?)", "sijj", id,
                                ended_ms, state, definition);
}

Op *store_task_work_load_start(Store *store, const char *id, StoredTaskRunVisit *visit, Then then) {
    return db_queue_query_start(store->journal, VISITOR(decode_runs, visit, then), then,
                                SELECT_RUN " FROM task_work WHERE id = ?", "s", id);
}

Op *store_task_work_unfinished_start(Store *store, StoredTaskRunVisit *visit, Then then) {
    return db_queue_query_start(store->journal, VISITOR(decode_runs, visit, then), then,
                                SELECT_RUN " FROM task_work WHERE ended IS NULL", "");
}

Op *store_task_work_remove_start(Store *store, const char *id, Then then) {
    db_queue_write(store->journal, "DELETE FROM task_log WHERE id = ?", "s", id);
    return db_queue_query_start(store->journal, as_nothing, then, "DELETE FROM task_work WHERE id = ?", "s",
                                id);
}

void store_task_log_append(Store *store, const char *id, const char *text) {
    if (*text)
        db_queue_write(
            store->journal,
            "INSERT INTO task_log SELECT ?1, coalesce(max(until), 0) + ?2, ?3 FROM task_log WHERE id = ?1",
            "sis", id, (int64_t)strlen(text), text);
}

static json_t *decode_log(const json_t *rows, const Decoder *decoder) {
    AUTO_BUF text = {0};
    EACH_ITEM(rows, row)
        buf_puts(&text, jstr_or(row, "text", ""));
    return json_string(buf_text(&text));
}

Op *store_task_log_read_start(Store *store, const char *id, int64_t from, int64_t max_bytes, Then then) {
    return db_queue_read_start(store->journal, (Decoder){.decode = decode_log}, then,
                               "SELECT substr(CAST(text AS BLOB), ?2 - until) AS text FROM task_log "
                               "WHERE id = ?1 AND until > ?2 AND until <= ?2 + ?3 ORDER BY until",
                               "sii", id, from, max_bytes);
}

static json_t *decode_outputs(const json_t *rows, const Decoder *decoder) {
    EACH_ITEM(rows, row) {
        TaskOutputs outputs = {jstr(row, "id"), jstr(row, "task"), jstr(row, "agent"), jget(row, "files"),
                               jget(row, "lineage")};
        ((TaskOutputsVisit *)decoder->visit)(&outputs, decoder->target);
    }
    return NULL;
}

/* clang-format off */
#define FILES "run.sheet -> '$.work.files'"
/* `materials_from` adds nothing to `chain`, except in runs that version 0.1.0 recorded. */
#define LINEAGE                                                                                              \
    "json_patch((SELECT json_group_object(source.task, source.id) FROM task_runs AS source"                  \
    " WHERE source.id IN (SELECT value FROM json_each(run.sheet, '$.materials_from'))),"                     \
    " coalesce(run.sheet -> '$.chain', '{}'))"
/* What a run left, or its id once it is gone. */
#define CONTENT_OF(id) "coalesce((SELECT sheet -> '$.work.files' FROM task_runs WHERE id = " id "), " id ")"
#define COLUMNS "SELECT run.id, run.task, run.agent, " FILES " AS files_json, " LINEAGE " AS lineage_json"
#define COMPLETED " FROM task_runs AS run WHERE run.status = 'completed' AND (?1 IS NULL OR run.caller = ?1)"

static const char outputs_by_id[] =
    COLUMNS COMPLETED " AND run.id IN (SELECT value FROM json_each(?2)) ORDER BY run.number";
/* The plus has it walk back from the newest run, rather than sort all those of the Tasks. */
static const char latest_outputs[] =
    COLUMNS COMPLETED " AND +run.task IN (SELECT value FROM json_each(?2)) AND (run.task = ?4 OR NOT EXISTS ("
    "  SELECT 1 FROM json_each(" LINEAGE ") AS theirs, json_each(?3) AS ours"
    "  WHERE theirs.key = ours.key AND ours.key != ?4"
    "  AND " CONTENT_OF("theirs.value") " != " CONTENT_OF("ours.value") "))"
    " ORDER BY run.number DESC LIMIT 1";
static const char outputs_by_content[] =
    COLUMNS ", max(iif(run.id = ?4, 1 << 62, run.number)) AS preference" COMPLETED
    " AND json_array_length(" FILES ") AND NOT EXISTS (SELECT 1 FROM json_each(" FILES ") AS file"
    "  WHERE (file.value ->> 'path', file.value ->> 'blake2b') NOT IN (SELECT key, value FROM json_each(?2)))"
    " GROUP BY run.task, (SELECT group_concat(" CONTENT_OF("ancestor.value") ")"
    "  FROM json_each(?3) AS needed CROSS JOIN json_each(" LINEAGE ") AS ancestor"
    "  WHERE ancestor.key = needed.value)"
    " ORDER BY preference DESC";
/* clang-format on */

Op *store_task_outputs_by_id_start(Store *store, const char *owner, const json_t *ids,
                                   TaskOutputsVisit *visit, Then then) {
    return db_queue_read_start(store->front, VISITOR(decode_outputs, visit, then), then, outputs_by_id, "sj",
                               owner, ids);
}

Op *store_task_outputs_latest_start(Store *store, const char *owner, const json_t *tasks,
                                    const json_t *lineage, const char *own, TaskOutputsVisit *visit,
                                    Then then) {
    return db_queue_read_start(store->front, VISITOR(decode_outputs, visit, then), then, latest_outputs,
                               "sjjs", owner, tasks, lineage, own);
}

Op *store_task_outputs_by_content_start(Store *store, const char *owner, const json_t *files,
                                        const json_t *needed, const char *preferred, TaskOutputsVisit *visit,
                                        Then then) {
    return db_queue_read_start(store->front, VISITOR(decode_outputs, visit, then), then, outputs_by_content,
                               "sjjs", owner, files, needed, preferred);
}
