/* A server ignores the disk for the files that it has open, so each call first brings those up to date. */
#include "agentd/tools/lsp/server.h"
#include "agentd/tools/lsp/source.h"

enum {
    MAX_OPEN = 64,
    /* Published diagnostics have no "finished": we wait for the first, then until they stop changing. */
    FIRST_REPORT_MS = 20000,
    REPEAT_REPORT_MS = 2000, /* a server need not repeat itself */
    SETTLE_MS = 300,
};

typedef struct LspWatcher {
    Op op;
    LspServer *server; /* NULL once it has gone */
    LIST_ENTRY(LspWatcher) link;
    char *path;
    Timer timer;
} Watcher;

json_t *lsp_document_hashes(const LspServer *server) {
    json_t *hashes = json_object();
    EACH_MEMBER(server->documents, path, document)
        json_object_set(hashes, path, jget(document, "hash"));
    return hashes;
}

static json_t *about(const char *path) {
    return json_pack("{s:{s:o}}", "textDocument", "uri", path_to_uri(path));
}

static void open_document(LspServer *server, const char *path, const json_t *file) {
    const char *dot = strrchr(basename(path), '.'), *extension = dot ? dot + 1 : "plaintext";
    json_t *item = json_pack("{s:o, s:s, s:I, s:O}", "uri", path_to_uri(path), "languageId",
                             jstr_or(jget(server->definitions, "languages"), extension, extension), "version",
                             (json_int_t)++server->last_version, "text", jget(file, "text"));
    json_object_set_new(
        server->documents, path,
        json_pack("{s:O, s:O}", "hash", jget(file, "hash"), "version", jget(item, "version")));
    jsonrpc_notify(&server->rpc, "textDocument/didOpen", json_pack("{s:o}", "textDocument", item));
}

static void close_document(LspServer *server, const char *path) {
    jsonrpc_notify(&server->rpc, "textDocument/didClose", about(path));
    json_object_del(server->documents, path);
}

static void change_document(LspServer *server, const char *path, const json_t *file, bool recheck) {
    json_t *document = jget(server->documents, path);
    if (!json_equal(jget(document, "hash"), jget(file, "hash")))
        json_object_del(document, "diagnostics");
    else if (!recheck)
        return;
    json_object_set(document, "hash", jget(file, "hash"));
    json_object_set_new(document, "version", json_integer(++server->last_version));
    jsonrpc_notify(&server->rpc, "textDocument/didChange",
                   json_pack("{s:{s:o, s:O}, s:[{s:O}]}", "textDocument", "uri", path_to_uri(path), "version",
                             jget(document, "version"), "contentChanges", "text", jget(file, "text")));
    if (jget(jget(jget(server->description, "capabilities"), "textDocumentSync"), "save"))
        jsonrpc_notify(&server->rpc, "textDocument/didSave", about(path));
}

void lsp_documents_update(LspServer *server, const json_t *reading, bool recheck) {
    EACH_MEMBER(jget(reading, "changed"), other, file) {
        if (jget(server->documents, other) && json_is_null(file))
            close_document(server, other);
        else if (jget(server->documents, other))
            change_document(server, other, file, false);
    }
    const char *path = jstr(reading, "path");
    json_t *document = path ? json_incref(jget(server->documents, path)) : NULL;
    if (document) {
        json_object_del(server->documents, path);
        json_object_set_new(server->documents, path, document);
        change_document(server, path, reading, recheck);
    } else if (path) {
        open_document(server, path, reading);
    }
    if (json_object_size(server->documents) > MAX_OPEN)
        close_document(server, json_object_iter_key(json_object_iter(server->documents)));
}

/* Silence is not a clean file. */
static void report(void *user) {
    Watcher *watcher = user;
    json_t *diagnostics = jget(jget(watcher->server->documents, watcher->path), "diagnostics");
    op_finish(
        &watcher->op,
        diagnostics
            ? NULL
            : error_new(ERR_TIMEOUT,
                        "said nothing of this file within %s; it may be busy, or may not check such files",
                        duration_text(FIRST_REPORT_MS).text),
        json_incref(diagnostics));
}

void lsp_diagnostics_arrived(LspServer *server, const json_t *params) {
    AUTO(char) path = uri_to_path(jstr_or(params, "uri", ""));
    json_t *document = jget(server->documents, path);
    if (!document || jint_or(params, "version", INT64_MAX) < jint(document, "version"))
        return;
    json_object_set(document, "diagnostics", jget(params, "diagnostics"));
    Watcher *watcher;
    LIST_FOREACH(watcher, &server->watchers, link)
        if (text_is(watcher->path, path))
            timer_set(&watcher->timer, SETTLE_MS, report, watcher);
}

static void detach(Watcher *watcher) {
    timer_clear(&watcher->timer);
    if (MOVE(watcher->server))
        LIST_REMOVE(watcher, link);
}

static void watcher_clear(void *self) {
    Watcher *watcher = self;
    detach(watcher);
    free(watcher->path);
}

Op *lsp_diagnostics_start(LspServer *server, const char *path, Then then) {
    static const OpType type = {.size = sizeof(Watcher), .clear = watcher_clear};
    Watcher *watcher = op_new(&type, then);
    watcher->server = server;
    watcher->path = xstrdup(path);
    LIST_INSERT_HEAD(&server->watchers, watcher, link);
    bool known = jget(jget(server->documents, path), "diagnostics");
    timer_set(&watcher->timer, known ? REPEAT_REPORT_MS : FIRST_REPORT_MS, report, watcher);
    return &watcher->op;
}

void lsp_watchers_fail(LspServer *server, const Error *why) {
    for (Watcher *watcher; (watcher = LIST_FIRST(&server->watchers));) {
        detach(watcher);
        op_finish(&watcher->op, error_copy(why), NULL);
    }
}
