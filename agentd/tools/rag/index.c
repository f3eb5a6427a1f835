#include "agentd/tools/rag/index.h"

#include <glob.h>
#include <unistr.h>

#include "agentd/tools/files/text_file.h"
#include "lib/base/embed.h"
#include "lib/base/file.h"

enum { LOCK_WAIT_MS = 120000 };
#define DOCUMENT_LIMIT (64 * MIB)

EMBED(rag_schema, "agentd/tools/rag/index.sql");

static char *file_of(const json_t *params, const char *recipe) {
    return xformat("%s/rag/%s-%s.db", getenv("HOME") ?: "/tmp", jstr(params, "family"), recipe);
}

Error *index_check(sqlite3 *db, int code) {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return NULL;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        unlink(sqlite3_db_filename(db, "main"));
    return error_new(ERR_FAILED, "the index: %s", sqlite3_errmsg(db));
}

Error *index_run(sqlite3 *db, const char *sql) {
    return index_check(db, sqlite3_exec(db, sql, NULL, NULL, NULL));
}

Error *index_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement) {
    return index_check(db, sqlite3_prepare_v2(db, sql, -1, statement, NULL));
}

Error *index_step(sqlite3_stmt *statement) {
    Error *err = index_check(sqlite3_db_handle(statement), sqlite3_step(statement));
    sqlite3_reset(statement);
    return err;
}

const char *index_text(sqlite3_stmt *statement, int column) {
    return (const char *)sqlite3_column_text(statement, column);
}

static bool is_unspaced(ucs4_t c) {
    return (c >= 0x3040 && c <= 0x9FFF) || (c >= 0xF900 && c <= 0xFAFF) || (c >= 0x20000 && c <= 0x323AF);
}

void index_add_spaced(Buf *out, const char *text) {
    const char *copied = text;
    ucs4_t c;
    for (const char *at = text, *next; (next = (const char *)u8_next(&c, (const uint8_t *)at)); at = next) {
        if (!is_unspaced(c))
            continue;
        buf_printf(out, "%.*s %.*s ", (int)(at - copied), copied, (int)(next - at), at);
        copied = next;
    }
    buf_puts(out, copied);
}

static void spaced(sqlite3_context *context, int count, sqlite3_value **values) {
    Buf text = {0};
    index_add_spaced(&text, (const char *)sqlite3_value_text(values[0]) ?: "");
    sqlite3_result_text(context, buf_take(&text), -1, free);
}

static Error *create_if_new(sqlite3 *db) {
    AUTO(sqlite3_stmt) version = NULL;
    Error *err = index_prepare(db, "PRAGMA user_version", &version) ?: index_check(db, sqlite3_step(version));
    bool is_new = !err && !sqlite3_column_int(version, 0);
    sqlite3_reset(version);
    return is_new ? index_run(db, rag_schema) : err;
}

Error *index_open(const json_t *params, sqlite3 **out) {
    AUTO(char) path = file_of(params, jstr(params, "recipe"));
    AUTO(char) folder = path_parent(path);
    AUTO(sqlite3) db = NULL;
    Error *err = dir_create(folder, 0700);
    if (err)
        return err;
    int code = sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL) ?: sqlite3_busy_timeout(db, LOCK_WAIT_MS)
                   ?: sqlite3_create_function(db, "spaced", 1, SQLITE_UTF8 | SQLITE_INNOCUOUS, NULL, spaced, NULL, NULL);
    err = index_check(db, code)
              ?: index_run(db, "PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY") ?: create_if_new(db);
    if (!err)
        *out = MOVE(db);
    return err;
}

void index_remove_others(const json_t *params) {
    AUTO(char) own = file_of(params, jstr(params, "recipe"));
    AUTO(char) pattern = file_of(params, "*");
    __attribute__((cleanup(globfree))) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!text_is(found.gl_pathv[i], own))
            unlink(found.gl_pathv[i]);
}

Error *index_read_document(const char *path, Buf *text) {
    AUTO_TEXT_FILE file = {0};
    Error *err = text_file_read(&file, path, path, DOCUMENT_LIMIT);
    if (err)
        return err;
    AUTO_BUF raw = {0};
    buf_add(&raw, file.text, file.length);
    text_file_clear(&file);
    if (text_after(buf_text(&raw), "%PDF-"))
        return error_new(ERR_INVALID, "%s is a PDF file, not text", path);
    size_t kept = 0;
    for (size_t i = 0; i < raw.length; i++)
        if (raw.data[i] && (raw.data[i] != '\r' || raw.data[i + 1] != '\n'))
            raw.data[kept++] = raw.data[i];
    text_add_repaired(text, buf_text(&raw), kept);
    return NULL;
}

const char *index_shown_path(const json_t *params, const char *path) {
    return text_after(text_after(path, jstr(params, "project")), "/") ?: path;
}

Error *index_add_hit(sqlite3 *db, const json_t *params, int64_t chunk, double score, json_t *hits) {
    if (jget(params, "threshold") && score < jnum(params, "threshold"))
        return NULL;
    AUTO(sqlite3_stmt) row = NULL;
    Error *err = index_prepare(db,
                               "SELECT path, modified_ms, text FROM chunks, documents WHERE chunks.id = ? "
                               "AND documents.id = document",
                               &row)
                     ?: index_check(db, sqlite3_bind_int64(row, 1, chunk) ?: sqlite3_step(row));
    if (err || !sqlite3_data_count(row))
        return err;
    const char *path = index_text(row, 0);
    AUTO_BUF whole = {0};
    if (jbool(params, "whole"))
        error_free(index_read_document(path, &whole)); /* if it has just gone, the chunk will do */
    json_array_append_new(
        hits, json_pack("{s:o, s:s#, s:o, s:f}", "path", json_text(index_shown_path(params, path)),
                        "modified", time_text(sqlite3_column_int64(row, 1)).text, (int)strlen("2000-01-01"),
                        "text", json_text(whole.length ? whole.data : index_text(row, 2)), "score", score));
    return NULL;
}
