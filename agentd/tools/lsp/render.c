/* A language server's answers, as text for a model. Runs inside the tool host, which can read the lines. */
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/workspace.h"
#include "agentd/tools/lsp/source.h"
#include "lib/base/map.h"

enum { PREVIEW_BYTES = 200 };
#define KEPT_BYTES (32 * MIB)

typedef struct {
    Buf text;
    const char *path; /* the file that was asked about */
    Map sources;      /* by path; one that may not be read has no lines */
    size_t kept_bytes;
    const json_t *params;
    json_t *left_out; /* its keys are the paths in `omissions` */
    Omissions omissions;
} Page;

static void forget_sources(Page *page) {
    EACH_ENTRY(Source, &page->sources, source) {
        source_clear(source);
        free(source);
    }
    map_clear(&page->sources);
    page->kept_bytes = 0;
}

/* A server's locations may go back and forth between files. */
static Source *source_of(Page *page, const char *path) {
    Source *source = map_get(&page->sources, path);
    if (source)
        return source;
    if (page->kept_bytes > KEPT_BYTES)
        forget_sources(page);
    map_put(&page->sources, path, source = xalloc(sizeof *source));
    error_free(source_load(source, path));
    page->kept_bytes += source->content.length;
    return source;
}

/* A long line is left out. */
static void add_line(Page *page, const char *start) {
    AUTO(char) words = xstrndup(start + strspn(start, " \t"), PREVIEW_BYTES + 1);
    size_t length = strcspn(words, "\r\n");
    if (length <= PREVIEW_BYTES)
        buf_printf(&page->text, ": %.*s", (int)length, words);
}

/* "path:line:character", with the character counted as the tools count it. */
static void add_position(Page *page, const char *uri, const json_t *position, bool with_line) {
    const char *own_path = page->path ?: "";
    AUTO(char) path = uri ? uri_to_path(uri) : xstrdup(own_path);
    buf_puts(&page->text, path_for_model(path));
    if (!position)
        return;
    Source *source = source_of(page, path);
    SourcePosition found = source_seek(source, position);
    bool is_known = found.line < source->lines;
    buf_printf(&page->text, ":%zu:%zu", found.line + 1,
               (size_t)(is_known ? found.characters : jint(position, "character")) + 1);
    if (is_known && with_line)
        add_line(page, buf_text(&source->content) + source->starts[found.line]);
}

static const json_t *start_of(const json_t *item) {
    return jget(jget(item, "targetSelectionRange") ?: jget(item, "selectionRange") ?: jget(item, "range"), "start");
}

/* Text, MarkupContent, a MarkedString, or a list of them. */
static void add_markup(Page *page, const json_t *markup, const char *between) {
    EACH_ITEM(markup, part) {
        buf_puts(&page->text, part_index ? between : "");
        add_markup(page, part, between);
    }
    buf_puts(&page->text, json_string_value(markup) ?: jstr_or(markup, "value", ""));
}

static void add_hover(Page *page, const json_t *hover) {
    add_markup(page, jget(hover, "contents"), "\n\n");
}

static void add_location(Page *page, const json_t *location) {
    add_position(page, jstr(location, "targetUri") ?: jstr(location, "uri"), start_of(location), true);
}

static void add_signatures(Page *page, const json_t *help) {
    EACH_ITEM(jget(help, "signatures"), signature) {
        buf_printf(&page->text, "%s\n", jstr_or(signature, "label", ""));
        int64_t active = jint_or(signature, "activeParameter", jint_or(help, "activeParameter", -1));
        if (active >= 0 && (int64_t)signature_index == jint(help, "activeSignature"))
            buf_printf(&page->text, "The position is at argument %lld.\n", (long long)active + 1);
        add_markup(page, jget(signature, "documentation"), "\n");
        buf_puts(&page->text, "\n");
    }
}

static void add_symbol_at(Page *page, const json_t *symbol, int depth) {
    static const char *const kinds[] = {
        "symbol",   "file",        "module",      "namespace", "package",   "class",         "method",
        "property", "field",       "constructor", "enum",      "interface", "function",      "variable",
        "constant", "string",      "number",      "boolean",   "array",     "object",        "key",
        "null",     "enum member", "struct",      "event",     "operator",  "type parameter"};
    size_t kind = (size_t)jint(symbol, "kind");
    const json_t *location = jget(symbol, "location") ?: symbol;
    buf_printf(&page->text, "%*s", 2 * depth, "");
    add_position(page, jstr(location, "uri"), start_of(location), false);
    buf_printf(&page->text, ": %s %s", kinds[kind < COUNT(kinds) ? kind : 0], jstr_or(symbol, "name", ""));
    if (!text_is_blank(jstr(symbol, "containerName")))
        buf_printf(&page->text, " in %s", jstr(symbol, "containerName"));
    if (!text_is_blank(jstr(symbol, "detail")))
        buf_printf(&page->text, " (%s)", jstr(symbol, "detail"));
    EACH_ITEM(jget(symbol, "children"), child) {
        buf_puts(&page->text, "\n");
        add_symbol_at(page, child, depth + 1);
    }
}

static void add_symbol(Page *page, const json_t *symbol) {
    add_symbol_at(page, symbol, 0);
}

static void add_call(Page *page, const json_t *call) {
    add_symbol(page, jget(call, "from") ?: jget(call, "to"));
    EACH_ITEM(jget(call, "fromRanges"), range) {
        buf_puts(&page->text, "\n  called at ");
        add_position(page, jstr(jget(call, "from"), "uri"), jget(range, "start"), true);
    }
}

static void add_diagnostic(Page *page, const json_t *diagnostic) {
    static const char *const severities[] = {"error", "error", "warning", "information", "hint"};
    size_t severity = (size_t)jint(diagnostic, "severity");
    add_position(page, NULL, start_of(diagnostic), false);
    buf_printf(&page->text, ": %s: %s", severities[severity < COUNT(severities) ? severity : 0],
               jstr_or(diagnostic, "message", ""));
    if (jstr(diagnostic, "source"))
        buf_printf(&page->text, " [%s]", jstr(diagnostic, "source"));
}

static void add_action(Page *page, const json_t *action) {
    buf_printf(&page->text, "%s: %s", jstr_or(action, "kind", "command"), jstr_or(action, "title", ""));
}

static void add_hint(Page *page, const json_t *hint) {
    add_position(page, NULL, jget(hint, "position"), false);
    buf_puts(&page->text, " ");
    add_markup(page, jget(hint, "label"), "");
}

static const struct {
    const char *tool;
    void (*add)(Page *page, const json_t *item);
    const char *nothing;
} renderers[] = {
    {"lsp_hover", add_hover, "Nothing is known of that position."},
    {"lsp_definition", add_location, "No definition was found."},
    {"lsp_implementations", add_location, "No implementations were found."},
    {"lsp_references", add_location, "No references were found."},
    {"lsp_signature_help", add_signatures, "That position is not inside a call."},
    {"lsp_document_symbols", add_symbol, "No symbols were found."},
    {"lsp_workspace_symbols", add_symbol, "No symbols were found."},
    {"lsp_diagnostics", add_diagnostic, "No problems were found."},
    {"lsp_code_actions", add_action, "No actions are on offer."},
    {"lsp_inlay_hints", add_hint, "There are no hints."},
    {"lsp_call_hierarchy", add_call, "No calls were found."},
    {"lsp_type_hierarchy", add_symbol, "No types were found."},
};

/* Whether the item lies in a guarded file other than the one that was asked about. */
static bool is_left_out(Page *page, const json_t *item) {
    const json_t *location = jget(item, "location") ?: jget(item, "from") ?: jget(item, "to") ?: item;
    const char *uri = jstr(location, "targetUri") ?: jstr(location, "uri");
    AUTO(char) path = uri ? uri_to_path(uri) : NULL;
    AUTO(char) real = path ? realpath(path, NULL) : NULL;
    AUTO(char) why = real && !text_is(real, page->path) ? path_guard_file(page->params, real) : NULL;
    if (why && !jget(page->left_out, real)) {
        json_object_set_new_nocheck(page->left_out, real, json_true());
        omissions_add(&page->omissions, path_for_model(real), why);
    }
    return why;
}

/* Takes {tool, path?, answer}. */
static Error *render(const json_t *params, json_t **result) {
    size_t row = 0;
    while (row < COUNT(renderers) && !jstr_is(params, "tool", renderers[row].tool))
        row++;
    if (row == COUNT(renderers))
        return error_new(ERR_INVALID, "no such tool");
    const json_t *answer = jget(jget(params, "answer"), "items") ?: jget(params, "answer");
    AUTO(json_t) items = json_is_object(answer) ? json_pack("[O]", answer) : json_share(answer);
    AUTO(json_t) left_out = json_object();
    Page page = {.path = jstr(params, "path"), .params = params, .left_out = left_out};
    EACH_ITEM(items, item) {
        if (is_left_out(&page, item))
            continue;
        buf_puts(&page.text, page.text.length ? "\n" : "");
        renderers[row].add(&page, item);
    }
    omissions_report(&page.omissions, &page.text);
    *result = json_text(text_is_blank(page.text.data) ? renderers[row].nothing : page.text.data);
    buf_clear(&page.text);
    forget_sources(&page);
    return NULL;
}

static const HostMethod render_method = {"lsp.render", render};
TABLE_ROW(host_methods, render_method);
