/* Saves a language server's edits. All are checked before any file is written. Runs inside the tool host. */
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/line_ends.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/save.h"
#include "agentd/tools/files/workspace.h"
#include "agentd/tools/lsp/source.h"

typedef struct {
    size_t start, end, order;
    const char *text;
} Edit;

/* Insertions at one position keep the server's order. */
static int compare_edits(const void *left, const void *right) {
    const Edit *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static Error *apply_edits(Source *source, const json_t *list, Buf *out) {
    size_t count = json_array_size(list), at = 0;
    Edit *edits = xalloc(count * sizeof *edits);
    EACH_ITEM(list, item) {
        const json_t *range = jget(item, "range");
        size_t start = source_seek(source, jget(range, "start")).at;
        edits[item_index] = (Edit){start, source_seek(source, jget(range, "end")).at, item_index,
                                   range ? jstr(item, "newText") : NULL};
    }
    qsort(edits, count, sizeof *edits, compare_edits);
    size_t i = 0;
    Span whole = {buf_text(&source->content), source->content.length};
    char separator = line_separator(whole);
    for (; i < count && edits[i].text && at <= edits[i].start && edits[i].start <= edits[i].end; i++) {
        buf_add(out, buf_text(&source->content) + at, edits[i].start - at);
        /* A server that read the file itself may hand back its byte order mark, which we have kept. */
        bool marked = source->file.is_marked && !edits[i].start;
        const char *text = edits[i].text;
        if (marked)
            text = text_after(text, BYTE_ORDER_MARK) ?: text;
        const char *usual = strchr(text, '\n') ? line_end_near(whole, edits[i].start, separator) : NULL;
        line_ends_add_like(out, (Span){text, strlen(text)},
                           (Span){whole.data + edits[i].start, edits[i].end - edits[i].start}, usual);
        at = edits[i].end;
    }
    free(edits);
    buf_puts(out, buf_text(&source->content) + at);
    return i < count ? error_new(ERR_FAILED, "the server's edits to %s overlap or are malformed",
                                 path_for_model(source->path))
                     : NULL;
}

/* Adds the file's new bytes to `planned`, under its real path. */
static Error *plan_file(const char *uri, const json_t *edits, const json_t *params, json_t *planned) {
    const json_t *hashes = jget(params, "hashes");
    AUTO(char) path = uri_to_path(uri);
    AUTO(char) real = NULL;
    AUTO_SOURCE source = {0};
    AUTO_BUF content = {0};
    Error *err = workspace_resolve(path, true, &real) ?: source_load(&source, real) ?: apply_edits(&source, edits, &content);
    if (err)
        return err;
    AUTO(char) why = jstr_is(params, "path", real) ? NULL : path_guard_file(params, real);
    if (why)
        return error_new(ERR_FORBIDDEN, "the server also wants to edit %s (%s)", path_for_model(real), why);
    if (jget(hashes, real) && !jstr_is(hashes, real, source_hash(&source).text))
        return error_new(ERR_CONFLICT, "%s was changed meanwhile; try again", path_for_model(real));
    if (jget(planned, real))
        return error_new(ERR_FAILED, "the server wants to edit %s in several steps", path_for_model(real));
    if (text_is(buf_text(&content), buf_text(&source.content)))
        return NULL;
    AUTO_BUF bytes = {0};
    err = save_check(real, path_for_model(real))
              ?: error_wrap(text_file_encode(&source.file, buf_text(&content), content.length, &bytes), "%s",
                            path_for_model(real));
    if (!err)
        json_object_set_new(planned, real, json_stringn_nocheck(buf_text(&bytes), bytes.length));
    return err;
}

static Error *plan(const json_t *params, json_t *planned) {
    const json_t *answer = jget(params, "answer");
    if (json_is_array(answer)) {
        AUTO(json_t) uri = path_to_uri(jstr(params, "path"));
        return plan_file(json_string_value(uri), answer, params, planned);
    }
    Error *err = NULL;
    EACH_ITEM(jget(answer, "documentChanges"), change) {
        if (!err && jget(change, "kind"))
            err = error_new(ERR_FAILED, "the server also wants to %s a file, which this tool does not do",
                            jstr_or(change, "kind", "move"));
        err = err
                  ?: plan_file(jstr_or(jget(change, "textDocument"), "uri", ""), jget(change, "edits"),
                               params, planned);
    }
    if (!jget(answer, "documentChanges"))
        EACH_MEMBER(jget(answer, "changes"), uri, edits)
            err = err ?: plan_file(uri, edits, params, planned);
    return err;
}

/* Takes {tool, path, hashes, answer}; the answer is a WorkspaceEdit, or a list of edits to `path`. */
static Error *save_edits(const json_t *params, json_t **result) {
    AUTO(json_t) planned = json_object();
    Error *err = error_wrap(plan(params, planned), "no file was changed");
    if (err)
        return err;
    if (!json_object_size(planned) && jstr_is(params, "tool", "lsp_rename"))
        return error_new(ERR_NOT_FOUND, "there is nothing to rename at that position");
    AUTO_BUF report = {0};
    EACH_MEMBER(planned, path, content) {
        err = save_file(path, path_for_model(path), json_string_value(content), json_string_length(content));
        if (err)
            return error_wrap(err, "%sStopped", buf_text(&report));
        buf_printf(&report, "Changed %s\n", path_for_model(path));
    }
    *result = json_text(report.length ? report.data : "No changes were needed.");
    return NULL;
}

static const HostMethod edit_method = {"lsp.edit", save_edits};
TABLE_ROW(host_methods, edit_method);
