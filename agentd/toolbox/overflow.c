#include "agentd/toolbox/overflow.h"

#include <dirent.h>
#include <unistr.h>

#include "agentd/store/journal.h"
#include "agentd/toolhost/toolhost.h"
#include "lib/base/embed.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/toolsets.h"

enum { DEFAULT_LIMIT = 100 * 1024, LEAST_LIMIT = 1024, NOTE_BYTES = 512, RESULTS_KEPT = 50 };
#define SAVED_LIMIT (16 * MIB)

EMBED(overflow_definitions, "agentd/toolbox/overflow.json");

size_t overflow_limit(const json_t *spec) {
    int64_t limit = jint(jget(jget(spec, "settings"), "limits"), "max_tool_result_bytes");
    return limit > 0 ? (size_t)MAX(limit, LEAST_LIMIT) : DEFAULT_LIMIT;
}

size_t overflow_page(const json_t *spec) {
    return overflow_limit(spec) - NOTE_BYTES;
}

bool overflow_goes_to_file(const json_t *spec) {
    static const char *const readers[][2] = {{"filesystem", "read_file"},
                                             {"builtin:filesystem", "read_file"},
                                             {"shell", "shell"},
                                             {"builtin:bash", "bash"},
                                             {"builtin:shell", "bash"}};
    EACH_ITEM(jget(jget(spec, "settings"), "toolsets"), toolset) {
        AUTO(char) kind = toolset_kind(toolset);
        const json_t *filter = jget(toolset, "tools");
        for (size_t i = 0; i < COUNT(readers); i++)
            if (text_is(readers[i][0], kind) &&
                (!json_array_size(filter) || json_array_has(filter, readers[i][1])))
                return true;
    }
    return false;
}

char *overflow_folder(void) {
    return path_join(getenv("HOME") ?: "/tmp", "tool-results");
}

static int is_result(const struct dirent *entry) {
    return text_ends_with(entry->d_name, ".txt");
}

/* Names start with the time, so the oldest sort first. */
static void remove_old_files(const char *folder) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_result, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO(char) path = path_join(folder, entries[i]->d_name);
        if (count - i >= RESULTS_KEPT)
            unlink(path);
        free(entries[i]);
    }
    free(entries);
}

static Error *save_file(const json_t *params, json_t **result) {
    AUTO(char) folder = overflow_folder();
    AUTO(char) path = xformat("%s/%s.txt", folder, jstr(params, "id"));
    AUTO_BUF text = {0};
    remove_old_files(folder);
    Error *err = fd_read_all(STDIN_FILENO, "the result", SAVED_LIMIT, &text) ?: dir_create(folder, 0700) ?: file_write(path, text.data, text.length, 0600);
    if (!err)
        *result = json_text(path);
    return err;
}

static const HostMethod save_method = {"results.save", save_file};
TABLE_ROW(host_methods, save_method);

/* The toolset `saved_results`. It has no tool until there is something to read, so most models never see it.
 */
static Toolset *reader;

static void offer_reader(void) {
    if (reader && !reader->tools.count)
        toolset_offer_defined(reader, overflow_definitions, "saved_results");
}

static void checked(Error *err, json_t *rows, void *user) {
    if (json_array_size(rows))
        offer_reader();
    error_free(err);
    json_decref(rows);
}

static void reader_open(Toolset *toolset) {
    reader = toolset;
    toolset_offer(toolset, (ToolList){0});
    journal_query_start((Then){.done = checked}, "SELECT id FROM items WHERE store = 'results' LIMIT 1", "");
}

static Op *reader_close_start(Toolset *toolset, Then then) {
    if (reader == toolset)
        reader = NULL;
    return op_return(NULL, NULL, then);
}

typedef struct {
    Op op;
    const ToolCall *call;
    json_t *text;
    Id id;
} Paging;

static void paging_clear(void *self) {
    json_decref(((Paging *)self)->text);
}

static const OpType paging_type = {.size = sizeof(Paging), .clear = paging_clear};

static void page_read(Error *err, json_t *taken_rows, void *self) {
    AUTO(json_t) rows = taken_rows;
    Paging *paging = self;
    const char *text = jstr(json_array_get(rows, 0), "text");
    if (err || !text) {
        op_finish(&paging->op,
                  err
                      ?: error_new(ERR_NOT_FOUND, "there is no such result; only the last %d are kept",
                                   RESULTS_KEPT),
                  NULL);
        return;
    }
    size_t length = strlen(text), kept = text_cut(text, length, overflow_page(paging->call->spec));
    AUTO_BUF page = {0};
    buf_add(&page, text, kept);
    if (kept < length)
        buf_printf(&page, "\n[More follows: read on with offset %zu]",
                   (size_t)jint(paging->call->arguments, "offset") + u8_mbsnlen((const uint8_t *)text, kept));
    op_finish(&paging->op, NULL, json_text(buf_text(&page)));
}

static Op *reader_call_start(const ToolCall *call, Then then) {
    Paging *paging = op_new(&paging_type, then);
    paging->call = call;
    journal_query_start(THEN(paging, page_read),
                        "SELECT substr(body, ? + 1, ?) AS text FROM items WHERE store = 'results' AND id = ?",
                        "iis", jint(call->arguments, "offset"), (int64_t)overflow_limit(call->spec),
                        jstr(call->arguments, "file"));
    return &paging->op;
}

static const ToolsetType saved_results = {.name = "saved_results",
                                          .open = reader_open,
                                          .call_start = reader_call_start,
                                          .close_start = reader_close_start};
TABLE_ROW(toolset_types, saved_results);

static void saved(Error *taken_err, json_t *taken_path, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) path = taken_path;
    Paging *paging = self;
    if (op_stopped(&paging->op))
        return;
    const char *text = json_string_value(paging->text);
    size_t length = json_string_length(paging->text), half = overflow_page(paging->call->spec) / 2;
    size_t kept = text_cut(text, length, half), resumed = text_cut(text, length, length - half);
    const char *part = length > SAVED_LIMIT ? "Its first 16 MiB are" : "All of it is";
    AUTO_BUF cut = {0};
    buf_add(&cut, text, kept);
    buf_printf(&cut, "\n[The result was cut: %zu of its %zu bytes are missing here. ", resumed - kept,
               length);
    if (err) {
        buf_puts(&cut, "They could not be saved: ");
        text_add_excerpt(&cut, err->message, NOTE_BYTES / 2);
    } else if (json_is_string(path)) {
        buf_printf(&cut, "%s saved in %s ; they start at byte_offset %zu", part, json_string_value(path),
                   kept);
    } else {
        offer_reader();
        buf_printf(&cut, "%s saved in %s.txt ; call read_saved_result with that file and offset %zu", part,
                   paging->id.text, u8_mbsnlen((const uint8_t *)text, kept));
    }
    buf_puts(&cut, "]\n");
    buf_add(&cut, text + resumed, length - resumed);
    op_finish(&paging->op, NULL, json_textn(cut.data, cut.length));
}

Op *overflow_start(const ToolCall *call, const json_t *text, Then then) {
    Paging *paging = op_new(&paging_type, then);
    paging->call = call;
    paging->text = json_share(text);
    paging->id = id_new();
    const char *whole = json_string_value(text);
    size_t length = text_cut(whole, json_string_length(text), SAVED_LIMIT);
    if (overflow_goes_to_file(call->spec)) {
        AUTO(json_t) params = json_pack("{s:s}", "id", paging->id.text);
        toolhost_feed_start(save_method.name, params, whole, length, THEN(paging, saved));
        return &paging->op;
    }
    AUTO(char) body = xstrndup(whole, length);
    journal_write("DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE store = 'results' "
                  "ORDER BY id DESC LIMIT -1 OFFSET ?)",
                  "i", (int64_t)RESULTS_KEPT - 1);
    journal_query_start(THEN(paging, saved),
                        "INSERT INTO items (store, id, body) VALUES ('results', ? || '.txt', ?)", "ss",
                        paging->id.text, body);
    return &paging->op;
}
