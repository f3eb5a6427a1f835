#include "agentd/store/records.h"

#include <sqlite3.h>

/* A page that skips records by type still looks at no more than this many. */
enum { PAGE_BYTES = 256 * 1024, PAGE_ROWS = 4096 };
enum { COLUMN_INDEX, COLUMN_TYPE, COLUMN_SIZE, COLUMN_BODY };

#define SELECT_RECORDS "SELECT id & 0xffffffff, type, size, body, blobs FROM records "

Error *record_write(Database *db, int64_t id, const char *type, const PackedJson *json) {
    AUTO_BUF ids = {0};
    return packed_json_save(db, json, &ids)
               ?: database_query(db, NULL, "INSERT INTO records VALUES (?, ?, ?, ?, ?)", "isiss", id,
                                 type ?: "", (int64_t)json->size, ids.data, json->body.data);
}

static bool is_wanted(const char *const *types, const char *type) {
    if (!types)
        return true;
    while (*types && !text_is(*types, type))
        types++;
    return *types;
}

typedef struct {
    const RecordPage *page;
    json_t *found;
    size_t bytes, rows;
    size_t next; /* set once the page is full and a record is left over */
} Paging;

static Error *read_range(Database *db, Paging *paging, size_t from, size_t end) {
    const RecordPage *page = paging->page;
    Rows rows = database_select(db, SELECT_RECORDS "WHERE id >= ? AND id < ? ORDER BY id", "ii",
                                record_id(page->number, from), record_id(page->number, end));
    while (rows_next(&rows)) {
        size_t index = (size_t)sqlite3_column_int64(rows.row, COLUMN_INDEX);
        if (paging->rows && (paging->bytes >= (page->max_bytes ?: PAGE_BYTES) || paging->rows == PAGE_ROWS)) {
            paging->next = index;
            break;
        }
        paging->rows++;
        if (!is_wanted(page->types, (const char *)sqlite3_column_text(rows.row, COLUMN_TYPE)))
            continue;
        json_t *record = NULL;
        rows.err = packed_json_load(&rows, COLUMN_BODY, NULL, &record);
        if (record)
            json_array_append_new(paging->found, json_pack("[I, o]", (json_int_t)index, record));
        paging->bytes += (size_t)sqlite3_column_int64(rows.row, COLUMN_SIZE);
    }
    return rows_end(&rows);
}

static Error *check_exists(Database *db, int64_t number) {
    Rows run = database_select(db, "SELECT 1 FROM runs WHERE number = ?", "i", number);
    bool exists = rows_next(&run);
    return rows_end(&run) ?: exists ? NULL : error_new(ERR_NOT_FOUND, "the run has been pruned");
}

Error *records_read(Database *db, const RecordPage *page, json_t *found, size_t *bytes, size_t *next) {
    Paging paging = {.page = page, .found = found, .bytes = *bytes};
    size_t end = page->end ? MIN(page->end, UINT32_MAX) : UINT32_MAX;
    Error *err = check_exists(db, page->number);
    if (!err && !page->indexes && page->from < end)
        err = read_range(db, &paging, page->from, end);
    for (size_t i = 0; page->indexes && i < page->index_count && !err && !paging.next; i++)
        if (page->indexes[i] >= page->from && page->indexes[i] < end)
            err = read_range(db, &paging, page->indexes[i], page->indexes[i] + 1);
    *bytes = paging.bytes;
    *next = paging.next;
    return err;
}

Error *record_read(Database *db, int64_t id, const UnpackLimits *limits, size_t *bytes, json_t **out) {
    Rows rows = database_select(db, SELECT_RECORDS "WHERE id = ?", "i", id);
    if (rows_next(&rows)) {
        *bytes += (size_t)sqlite3_column_int64(rows.row, COLUMN_SIZE);
        rows.err = packed_json_load(&rows, COLUMN_BODY, limits, out);
    }
    return rows_end(&rows);
}

/* Sets the member `key` of `summary`. */
static Error *add_record(Database *db, json_t *summary, const char *key, int64_t id, const char *cut) {
    static const char *const omitted[] = {"history", "conversation", NULL};
    json_t *record = NULL;
    Error *err =
        record_read(db, id, &(UnpackLimits){omitted, cut, SUMMARY_MESSAGE_BYTES}, &(size_t){0}, &record);
    jset(summary, key, record);
    return err ?: record ? NULL : database_unreadable(db);
}

Error *summary_read(Database *db, int64_t number, bool whole_message, json_t **out) {
    AUTO(json_t) rows = NULL;
    Error *err = database_query(
        db, &rows,
        "SELECT number, ended_record & 0xffffffff AS end_index, unsettled, load_attempts, later AS "
        "later_json,"
        " (SELECT max(id) + 1 & 0xffffffff FROM records WHERE id < number + 1 << 32) AS record_count"
        " FROM runs WHERE number = ?",
        "i", number);
    json_t *summary = json_array_get(rows, 0);
    if (!summary)
        return err;
    err = add_record(db, summary, "accepted", record_id(number, 0), whole_message ? NULL : "message");
    if (!err && jget(summary, "end_index"))
        err = add_record(db, summary, "ended", record_id(number, (size_t)jint(summary, "end_index")), NULL);
    if (!err)
        *out = json_incref(summary);
    return err;
}

RunSummary summary_of(const json_t *read) {
    return (RunSummary){.number = jint(read, "number"),
                        .record_count = (size_t)jint(read, "record_count"),
                        .end_index = (size_t)jint(read, "end_index"),
                        .is_settled = !jget(read, "unsettled"),
                        .load_attempts = jint(read, "load_attempts"),
                        .accepted = jget(read, "accepted"),
                        .ended = jget(read, "ended"),
                        .later = jget(read, "later")};
}
