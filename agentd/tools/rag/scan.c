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
    Index index;
    json_t *unseen; /* path to stamp, for those in the index that the scan has not come to */
    json_t *seen;
    ScanReport report;
    int64_t changes;
    const char *root;
    Ignore wanted; /* the root's pattern, if it has one */
    Error *err;
} Scan;

static void scan_clear(Scan *scan) {
    index_close(&scan->index);
    json_decref(scan->unseen);
    json_decref(scan->seen);
    rows_clear(&scan_report_table, &scan->report);
}

static void note_skipped(Scan *scan, const char *why) {
    if (why && scan->report.skipped.count < MAX_SKIPPED_NAMED)
        text_list_add(&scan->report.skipped, why);
}

/* Of all that its embedding depends on. A summary is also made from the document's path. */
static Id hash_of(const Scan *scan, const char *path, const char *text) {
    if (!text_is(scan->index.options.type, "semantic-embeddings"))
        return id_hash_text(text);
    AUTO(char) both = xformat("%s\n%s", path, text);
    return id_hash_text(both);
}

static Error *add_chunk(const Scan *scan, int64_t document, const char *path, const char *text) {
    bool embeds = !text_is(scan->index.options.type, "bm25");
    Id hash = embeds ? hash_of(scan, path, text) : (Id){0};
    return rag_index_add_chunk(scan->index.store, document, embeds ? hash.text : NULL, text);
}

static Error *add_chunks(const Scan *scan, int64_t document, const char *path, const Buf *text) {
    Error *err = NULL;
    for (size_t start = 0, next; !err && start < text->length; start = next) {
        size_t end = chunk_end(text->data, text->length, start, &scan->index.options.chunking, &next);
        AUTO(char) chunk = xstrndup(text->data + start, end - start);
        err = text_is_blank(chunk) ? NULL : add_chunk(scan, document, path, chunk);
    }
    return err;
}

/* A first scan that is cut short keeps most of its work. */
static Error *begin_change(Scan *scan) {
    if (scan->changes++ % DOCUMENTS_PER_COMMIT)
        return NULL;
    Error *err = scan->changes == 1 ? NULL : rag_index_commit(scan->index.store);
    return err ?: rag_index_begin(scan->index.store);
}

static Error *read_document(Scan *scan, const char *path, const char *stamp, const struct stat *status) {
    AUTO_BUF text = {0};
    AUTO(Error) fault = index_read_document(path, &text);
    RagDocument document = {path, stamp, fault ? fault->message : NULL, status->st_mtim.tv_sec * 1000};
    scan->report.read++;
    Error *err = begin_change(scan);
    /* Removing makes FTS5 write out what it has gathered, so it is done only for a known document. */
    if (!err && jget(scan->unseen, path))
        err = rag_index_remove_document(scan->index.store, path);
    int64_t id = 0; /* stays 0 if another scan of the same index was first */
    err = err ?: rag_index_add_document(scan->index.store, &document, &id);
    return err || !id ? err : add_chunks(scan, id, path, &text);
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

static Error *scan_root(Scan *scan, const DocumentRoot *root) {
    struct stat status;
    scan->root = root->path;
    if (!lstat(scan->root, &status) && S_ISREG(status.st_mode))
        return scan_file(scan, &status);
    if (root->pattern)
        ignore_add(&scan->wanted, root->pattern, strlen(scan->root) + 1);
    AUTO(json_t) walk =
        json_pack("{s:s, s:O*, s:b}", "path", scan->root, "outer_ignores", scan->index.options.outer_ignores,
                  "ignore_vcs", scan->index.options.respect_vcs);
    AUTO(Error) fault =
        access(scan->root, F_OK) ? error_errno("%s", scan->root) : walk_folder(walk, visit, scan);
    note_skipped(scan, fault ? fault->message : NULL);
    ignore_truncate(&scan->wanted, 0);
    return MOVE(scan->err);
}

static Error *report(Scan *scan, json_t **result) {
    AUTO(json_t) faults = json_array();
    Error *err = rag_index_list_faults(scan->index.store, faults)
                     ?: rag_index_lacks_vectors(scan->index.store, &scan->report.needs_vectors);
    EACH_ITEM(faults, fault)
        note_skipped(scan, json_string_value(fault));
    scan->report.documents = MAX((int64_t)json_object_size(scan->seen) - (int64_t)json_array_size(faults), 0);
    if (!err)
        *result = rows_write(&scan_report_table, &scan->report);
    return err;
}

static Error *scan_documents(const json_t *params, json_t **result) {
    __attribute__((cleanup(scan_clear))) Scan scan = {.unseen = json_object(), .seen = json_object()};
    Error *err = index_open(params, &scan.index);
    if (err)
        return err;
    RagIndex *store = scan.index.store;
    if (jbool(params, "is_first"))
        index_remove_others(&scan.index);
    err = rag_index_list_stamps(store, scan.unseen);
    EACH_OF(scan.index.options.docs, root)
        err = err ?: scan_root(&scan, root);
    EACH_MEMBER(scan.unseen, path, stamp)
        err = err ?: begin_change(&scan) ?: rag_index_remove_document(store, path);
    if (!err && scan.changes)
        err = rag_index_remove_unused(store) ?: rag_index_commit(store);
    return err ?: report(&scan, result);
}

const HostMethod rag_scan_method = {"rag.scan", scan_documents};
TABLE_ROW(host_methods, rag_scan_method);
