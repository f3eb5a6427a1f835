#include <unistr.h>

#include "agentd/store/rag_sql.h"
#include "lib/base/embed.h"
#include "lib/base/file.h"

enum { LOCK_WAIT_MS = 120000 };

EMBED(rag_schema, "agentd/store/rag_index.sql");

Error *rag_check(RagIndex *index, int code) {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return NULL;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        unlink(sqlite3_db_filename(index->db, "main"));
    return error_new(ERR_FAILED, "the index: %s", sqlite3_errmsg(index->db));
}

static Error *run_script(RagIndex *index, const char *sql) {
    return rag_check(index, sqlite3_exec(index->db, sql, NULL, NULL, NULL));
}

static Error *prepare(RagIndex *index, const char *sql, sqlite3_stmt **out) {
    for (size_t i = 0; i < index->statements.count; i++)
        if (index->statements.items[i].sql == sql) {
            *out = index->statements.items[i].statement;
            return NULL;
        }
    Error *err = rag_check(index, sqlite3_prepare_v2(index->db, sql, -1, out, NULL));
    if (!err)
        *LIST_ADD(index->statements) = (RagStatement){sql, *out};
    return err;
}

static int bind_values(sqlite3_stmt *statement, const char *types, va_list values) {
    int code = SQLITE_OK;
    for (int i = 0; types[i] && code == SQLITE_OK; i++)
        if (types[i] == 'i') {
            code = sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        } else if (types[i] == 's') {
            code = sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, SQLITE_STATIC);
        } else {
            const Buf *bytes = va_arg(values, const Buf *);
            code = sqlite3_bind_blob64(statement, i + 1, bytes->data, bytes->length, SQLITE_STATIC);
        }
    return code;
}

Error *rag_query(RagIndex *index, RagRowReader *read, void *user, const char *sql, const char *types, ...) {
    sqlite3_stmt *statement = NULL;
    Error *err = prepare(index, sql, &statement);
    if (err)
        return err;
    va_list values;
    va_start(values, types);
    int code = bind_values(statement, types, values);
    va_end(values);
    if (code == SQLITE_OK)
        while (!err && (code = sqlite3_step(statement)) == SQLITE_ROW)
            err = read ? read(statement, user) : NULL;
    err = err ?: rag_check(index, code);
    sqlite3_reset(statement);
    return err;
}

static const char *column_bytes(sqlite3_stmt *row, int column) {
    return (const char *)sqlite3_column_text(row, column);
}

char *rag_column_text(sqlite3_stmt *row, int column) {
    return xstrdup(column_bytes(row, column));
}

static bool is_unspaced(ucs4_t c) {
    return (c >= 0x3040 && c <= 0x9FFF) || (c >= 0xF900 && c <= 0xFAFF) || (c >= 0x20000 && c <= 0x323AF);
}

void rag_add_spaced(Buf *out, const char *text) {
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
    rag_add_spaced(&text, (const char *)sqlite3_value_text(values[0]) ?: "");
    sqlite3_result_text(context, buf_take(&text), -1, free);
}

static Error *read_flag(sqlite3_stmt *row, void *flag) {
    *(bool *)flag = sqlite3_column_int(row, 0);
    return NULL;
}

Error *rag_index_open(const char *path, RagIndex **out) {
    AUTO(char) folder = path_parent(path);
    Error *err = dir_create(folder, 0700);
    if (err)
        return err;
    AUTO(RagIndex) index = xalloc(sizeof *index);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int code =
        sqlite3_open_v2(path, &index->db, flags, NULL) ?: sqlite3_busy_timeout(index->db, LOCK_WAIT_MS);
    code = code
               ?: sqlite3_create_function(index->db, "spaced", 1, SQLITE_UTF8 | SQLITE_INNOCUOUS, NULL,
                                          spaced, NULL, NULL);
    bool has_schema = false;
    err = rag_check(index, code)
              ?: run_script(index, "PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY");
    err = err ?: rag_query(index, read_flag, &has_schema, "PRAGMA user_version", "");
    if (!err && !has_schema)
        err = run_script(index, rag_schema);
    if (!err)
        *out = MOVE(index);
    return err;
}

void rag_index_close(RagIndex *index) {
    if (!index)
        return;
    EACH_OF(index->statements, known)
        sqlite3_finalize(known->statement);
    free(index->statements.items);
    sqlite3_close_v2(index->db);
    free(index);
}

Error *rag_index_begin(RagIndex *index) {
    return run_script(index, "BEGIN IMMEDIATE");
}

Error *rag_index_commit(RagIndex *index) {
    return run_script(index, "COMMIT");
}

/* A path need not be UTF-8. */
static Error *read_stamp(sqlite3_stmt *row, void *stamps) {
    json_object_set_new_nocheck(stamps, column_bytes(row, 0), json_text(column_bytes(row, 1)));
    return NULL;
}

Error *rag_index_list_stamps(RagIndex *index, json_t *stamps) {
    return rag_query(index, read_stamp, stamps, "SELECT path, stamp FROM documents", "");
}

static Error *read_fault(sqlite3_stmt *row, void *faults) {
    json_array_append_new(faults, json_text(column_bytes(row, 0)));
    return NULL;
}

Error *rag_index_list_faults(RagIndex *index, json_t *faults) {
    return rag_query(index, read_fault, faults, "SELECT fault FROM documents WHERE fault IS NOT NULL", "");
}

Error *rag_index_add_document(RagIndex *index, const RagDocument *document, int64_t *id) {
    Error *err = rag_query(index, NULL, NULL, "INSERT OR IGNORE INTO documents VALUES (NULL, ?, ?, ?, ?)",
                           "ssis", document->path, document->stamp, document->modified_ms, document->fault);
    if (!err)
        *id = sqlite3_changes(index->db) ? sqlite3_last_insert_rowid(index->db) : 0;
    return err;
}

Error *rag_index_remove_document(RagIndex *index, const char *path) {
    return rag_query(index, NULL, NULL, "DELETE FROM documents WHERE path = ?", "s", path);
}

Error *rag_index_add_chunk(RagIndex *index, int64_t document, const char *hash, const char *text) {
    Error *err = rag_query(index, NULL, NULL, "INSERT INTO chunks VALUES (NULL, ?, ?, ?)", "iss", document,
                           hash, text);
    if (err || hash)
        return err;
    return rag_query(index, NULL, NULL, "INSERT INTO words (rowid, text) VALUES (?, spaced(?))", "is",
                     (int64_t)sqlite3_last_insert_rowid(index->db), text);
}

Error *rag_index_remove_unused(RagIndex *index) {
    return run_script(
        index, "DELETE FROM vectors WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE hash = vectors.hash);"
               "DELETE FROM summaries WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE hash = summaries.hash)");
}

Error *rag_index_lacks_vectors(RagIndex *index, bool *out) {
    return rag_query(index, read_flag, out,
                     "SELECT EXISTS (SELECT 1 FROM chunks "
                     "WHERE hash IS NOT NULL AND hash NOT IN (SELECT hash FROM vectors))",
                     "");
}

static Error *read_chunk(sqlite3_stmt *row, void *user) {
    RagChunks *chunks = user;
    *LIST_ADD(*chunks) = (RagChunk){.id = sqlite3_column_int64(row, 0),
                                    .hash = rag_column_text(row, 1),
                                    .text = rag_column_text(row, 2),
                                    .path = rag_column_text(row, 3),
                                    .summary = rag_column_text(row, 4),
                                    .position = sqlite3_column_int64(row, 5)};
    return NULL;
}

Error *rag_index_list_pending(RagIndex *index, int64_t after, int64_t count, RagChunks *out) {
    return rag_query(
        index, read_chunk, out,
        "SELECT chunks.id, chunks.hash, text, path, summary,"
        "       chunks.id - (SELECT min(id) FROM chunks AS first WHERE first.document = chunks.document) "
        "FROM chunks CROSS JOIN documents ON documents.id = document LEFT JOIN summaries USING (hash) "
        "WHERE chunks.id > ? AND chunks.hash NOT IN (SELECT hash FROM vectors) ORDER BY chunks.id LIMIT ?",
        "ii", after, count);
}

Error *rag_index_add_summary(RagIndex *index, const char *hash, const char *summary) {
    return rag_query(index, NULL, NULL, "INSERT OR IGNORE INTO summaries VALUES (?, ?)", "ss", hash, summary);
}

Error *rag_index_add_vector(RagIndex *index, const char *hash, const Buf *vector) {
    return rag_query(index, NULL, NULL, "INSERT OR IGNORE INTO vectors VALUES (?, ?)", "sb", hash, vector);
}
