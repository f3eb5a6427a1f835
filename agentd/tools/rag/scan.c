/* Brings an index in line with its documents, reading only those that have changed. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/tools/files/ignore.h"
#include "agentd/tools/files/walk.h"
#include "agentd/tools/rag/chunk.h"
#include "agentd/tools/rag/index.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/secret_files.h"

enum { DOCUMENTS_PER_COMMIT = 2000, MAX_SKIPPED_NAMED = 5 };

typedef struct {
    const json_t *params;
    sqlite3 *db;
    sqlite3_stmt *remove, *add_document, *add_chunk, *add_words;
    json_t *unseen; /* path to stamp, for those in the index that the scan has not come to */
    json_t *seen, *skipped;
    int64_t read, changes;
    const char *root;
    Ignore wanted; /* the root's pattern, if it has one */
    Error *err;
} Scan;

static void scan_clear(Scan *scan) {
    sqlite3_stmt *statements[] = {scan->remove, scan->add_document, scan->add_chunk, scan->add_words};
    for (size_t i = 0; i < COUNT(statements); i++)
        sqlite3_finalize(statements[i]);
    sqlite3_close_v2(scan->db);
    json_decref(scan->unseen);
    json_decref(scan->seen);
    json_decref(scan->skipped);
}

static void note_skipped(Scan *scan, const char *why) {
    if (why && json_array_size(scan->skipped) < MAX_SKIPPED_NAMED)
        json_array_append_new(scan->skipped, json_text(why));
}

/* Of all that its embedding depends on. A summary is also made from the document's path. */
static Id hash_of(const Scan *scan, const char *path, const char *text) {
    if (!jstr_is(scan->params, "type", "semantic-embeddings"))
        return id_hash_text(text);
    AUTO(char) both = xformat("%s\n%s", path, text);
    return id_hash_text(both);
}

static Error *add_chunk(const Scan *scan, int64_t document, const char *path, const char *text) {
    bool embeds = !jstr_is(scan->params, "type", "bm25");
    sqlite3_bind_int64(scan->add_chunk, 1, document);
    sqlite3_bind_text(scan->add_chunk, 2, embeds ? hash_of(scan, path, text).text : NULL, -1,
                      SQLITE_TRANSIENT);
    sqlite3_bind_text(scan->add_chunk, 3, text, -1, SQLITE_STATIC);
    Error *err = index_step(scan->add_chunk);
    sqlite3_bind_int64(scan->add_words, 1, sqlite3_last_insert_rowid(scan->db));
    sqlite3_bind_text(scan->add_words, 2, text, -1, SQLITE_STATIC);
    return err ?: embeds ? NULL : index_step(scan->add_words);
}

static Error *add_chunks(const Scan *scan, int64_t document, const char *path, const Buf *text) {
    Error *err = NULL;
    for (size_t start = 0, next; !err && start < text->length; start = next) {
        size_t end = chunk_end(text->data, text->length, start, jget(scan->params, "chunking"), &next);
        AUTO(char) chunk = xstrndup(text->data + start, end - start);
        err = text_is_blank(chunk) ? NULL : add_chunk(scan, document, path, chunk);
    }
    return err;
}

/* A first scan that is cut short keeps most of its work. */
static Error *begin_change(Scan *scan) {
    if (scan->changes++ % DOCUMENTS_PER_COMMIT)
        return NULL;
    return index_run(scan->db, scan->changes == 1 ? "BEGIN IMMEDIATE" : "COMMIT; BEGIN IMMEDIATE");
}

static Error *remove_document(const Scan *scan, const char *path) {
    sqlite3_bind_text(scan->remove, 1, path, -1, SQLITE_STATIC);
    return index_step(scan->remove);
}

/* Removing makes FTS5 write out what it has gathered, so a new document is spared it. */
static Error *read_document(Scan *scan, const char *path, const char *stamp, const struct stat *status) {
    AUTO_BUF text = {0};
    AUTO(Error) fault = index_read_document(path, &text);
    scan->read++;
    sqlite3_bind_text(scan->add_document, 1, path, -1, SQLITE_STATIC);
    sqlite3_bind_text(scan->add_document, 2, stamp, -1, SQLITE_STATIC);
    sqlite3_bind_int64(scan->add_document, 3, status->st_mtim.tv_sec * 1000);
    sqlite3_bind_text(scan->add_document, 4, fault ? fault->message : NULL, -1, SQLITE_STATIC);
    Error *err = begin_change(scan) ?: (jget(scan->unseen, path) ? remove_document(scan, path) : NULL)
                     ?: index_step(scan->add_document);
    /* Another scan of the same index may have been first. */
    return err
               ?: sqlite3_changes(scan->db)
                  ? add_chunks(scan, sqlite3_last_insert_rowid(scan->db), path, &text)
                  : NULL;
}

static Error *look_at(Scan *scan, const char *path, const struct stat *status) {
    if (jget(scan->seen, path))
        return NULL;
    json_object_set_new_nocheck(scan->seen, path, json_true());
    AUTO(char) stamp =
        xformat("%lld %lld.%ld %lld.%ld", (long long)status->st_size, (long long)status->st_mtim.tv_sec,
                status->st_mtim.tv_nsec, (long long)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
    Error *err = jstr_is(scan->unseen, path, stamp) ? NULL : read_document(scan, path, stamp, status);
    json_object_del(scan->unseen, path);
    return err;
}

/* Hidden files are where secrets are kept, and are seldom documents. */
static WalkStep visit(const WalkEntry *entry, void *user) {
    Scan *scan = user;
    struct stat status;
    if (*entry->name == '.')
        return WALK_SKIP;
    AUTO(char) path = path_join(scan->root, entry->path);
    if (entry->type != DT_REG || (scan->wanted.count && !ignore_covers(&scan->wanted, path, false)))
        return WALK_ON;
    if (path_holds_secrets(path)) {
        AUTO(char) why = xformat("%s may hold secrets", path);
        note_skipped(scan, why);
    } else if (!fstatat(entry->folder, entry->name, &status, AT_SYMLINK_NOFOLLOW)) {
        scan->err = look_at(scan, path, &status);
    }
    return scan->err ? WALK_STOP : WALK_ON;
}

/* A file that is mounted alone outlives its name: the mount keeps the old one after a save by rename. */
static Error *scan_file(Scan *scan, const struct stat *status) {
    if (status->st_nlink)
        return look_at(scan, scan->root, status);
    AUTO(char) why =
        xformat("%s has been replaced or deleted; it is read again after `swarmctl restart`", scan->root);
    note_skipped(scan, why);
    return NULL;
}

static Error *scan_root(Scan *scan, const json_t *root) {
    struct stat status;
    scan->root = jstr(root, "path");
    if (!lstat(scan->root, &status) && S_ISREG(status.st_mode))
        return scan_file(scan, &status);
    if (jstr(root, "pattern"))
        ignore_add(&scan->wanted, jstr(root, "pattern"), strlen(scan->root) + 1);
    AUTO(json_t) walk =
        json_pack("{s:s, s:O*, s:b}", "path", scan->root, "outer_ignores",
                  jget(scan->params, "outer_ignores"), "ignore_vcs", jbool(scan->params, "respect_vcs"));
    AUTO(Error) fault =
        access(scan->root, F_OK) ? error_errno("%s", scan->root) : walk_folder(walk, visit, scan);
    note_skipped(scan, fault ? fault->message : NULL);
    ignore_truncate(&scan->wanted, 0);
    return MOVE(scan->err);
}

static Error *begin(Scan *scan) {
    AUTO(sqlite3_stmt) known = NULL;
    Error *err = index_open(scan->params, &scan->db)
        ?: index_prepare(scan->db, "DELETE FROM documents WHERE path = ?", &scan->remove)
        ?: index_prepare(scan->db, "INSERT OR IGNORE INTO documents VALUES (NULL, ?, ?, ?, ?)", &scan->add_document)
        ?: index_prepare(scan->db, "INSERT INTO chunks VALUES (NULL, ?, ?, ?)", &scan->add_chunk)
        ?: index_prepare(scan->db, "INSERT INTO words (rowid, text) VALUES (?, spaced(?))", &scan->add_words)
        ?: index_prepare(scan->db, "SELECT path, stamp FROM documents", &known);
    while (!err && sqlite3_step(known) == SQLITE_ROW)
        json_object_set_new_nocheck(scan->unseen, index_text(known, 0), json_text(index_text(known, 1)));
    return err ?: index_check(scan->db, sqlite3_reset(known));
}

static Error *report(Scan *scan, json_t **result) {
    AUTO(sqlite3_stmt) faults = NULL;
    AUTO(sqlite3_stmt) lacking = NULL;
    Error *err =
        index_prepare(scan->db, "SELECT fault FROM documents WHERE fault IS NOT NULL", &faults)
            ?: index_prepare(
                   scan->db,
                   "SELECT 1 FROM chunks WHERE hash IS NOT NULL AND hash NOT IN (SELECT hash FROM vectors)",
                   &lacking);
    json_int_t documents = (json_int_t)json_object_size(scan->seen);
    for (; !err && sqlite3_step(faults) == SQLITE_ROW; documents--)
        note_skipped(scan, index_text(faults, 0));
    if (!err)
        *result = json_pack("{s:I, s:I, s:O, s:b}", "documents", documents, "read", (json_int_t)scan->read,
                            "skipped", scan->skipped, "needs_vectors", sqlite3_step(lacking) == SQLITE_ROW);
    return err;
}

static Error *scan_documents(const json_t *params, json_t **result) {
    __attribute__((cleanup(scan_clear)))
    Scan scan = {.params = params, .unseen = json_object(), .seen = json_object(), .skipped = json_array()};
    if (jbool(params, "is_first"))
        index_remove_others(params);
    Error *err = begin(&scan);
    EACH_ITEM(jget(params, "docs"), root)
        err = err ?: scan_root(&scan, root);
    EACH_MEMBER(scan.unseen, path, stamp)
        err = err ?: begin_change(&scan) ?: remove_document(&scan, path);
    if (!err && scan.changes)
        err = index_run(
            scan.db,
            "DELETE FROM vectors WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE hash = vectors.hash);"
            "DELETE FROM summaries WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE hash = summaries.hash);"
            "COMMIT");
    return err ?: report(&scan, result);
}

const HostMethod rag_scan_method = {"rag.scan", scan_documents};
TABLE_ROW(host_methods, rag_scan_method);
