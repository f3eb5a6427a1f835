#include "agentd/toolbox/overflow.h"

#include <dirent.h>
#include <unistr.h>

#include "agentd/store/items.h"
#include "agentd/toolbox/background_work.h"
#include "agentd/toolhost/toolhost.h"
#include "lib/base/embed.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/toolsets.h"

enum { LEAST_LIMIT = 1024, NOTE_BYTES = 512, RESULTS_KEPT = 50 };
#define SAVED_LIMIT (16 * MIB)

EMBED(overflow_definitions, "agentd/toolbox/overflow.json");

size_t overflow_limit(const Spec *spec) {
    return (size_t)MAX(spec->settings->limits.max_tool_result_bytes, LEAST_LIMIT);
}

size_t overflow_page(const Spec *spec) {
    return overflow_limit(spec) - NOTE_BYTES;
}

bool overflow_goes_to_file(const Spec *spec) {
    static const char *const readers[][2] = {{"filesystem", "read_file"},
                                             {"builtin:filesystem", "read_file"},
                                             {"shell", "shell"},
                                             {"builtin:bash", "bash"},
                                             {"builtin:shell", "bash"}};
    EACH_OF(spec->settings->toolsets, toolset) {
        AUTO(char) kind = toolset_kind(toolset->json);
        const json_t *filter = toolset->filter;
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
typedef struct {
    Toolset toolset;
    Op *work;
} Reader;

static void offer_reader(Toolset *reader) {
    if (reader && !reader->tools.count)
        toolset_offer_defined(reader, overflow_definitions, "saved_results");
}

static void results_counted(Error *err, json_t *any, void *reader) {
    if (json_is_true(any))
        offer_reader(reader);
    error_free(err);
    json_decref(any);
}

static void reader_open(Toolset *toolset) {
    Reader *reader = (Reader *)toolset;
    reader->work = background_work_new();
    toolset_offer(toolset, (ToolList){0});
    store_results_exist_start(toolset->store, (Then){reader->work, results_counted, toolset});
}

static Op *reader_close_start(Toolset *toolset, Then then) {
    return background_work_close_start(((Reader *)toolset)->work, NULL, NULL, then);
}

static Error *report_page(const ToolCall *call, const json_t *saved, Buf *page) {
    const char *text = json_string_value(saved);
    if (!text)
        return error_new(ERR_NOT_FOUND, "there is no such result; only the last %d are kept", RESULTS_KEPT);
    size_t length = strlen(text), kept = text_cut(text, length, overflow_page(call->spec));
    buf_add(page, text, kept);
    if (kept < length)
        buf_printf(page, "\n[More follows: read on with offset %zu]",
                   (size_t)jint(call->arguments, "offset") + u8_mbsnlen((const uint8_t *)text, kept));
    return NULL;
}

static Op *reader_call_start(const ToolCall *call, Then then) {
    Then step = tool_report_then(call, report_page, then);
    store_result_read_start(call->toolset->store, jstr(call->arguments, "file"),
                            jint(call->arguments, "offset"), (int64_t)overflow_limit(call->spec), step);
    return step.parent;
}

static const ToolsetType saved_results = {.name = "saved_results",
                                          .size = sizeof(Reader),
                                          .open = reader_open,
                                          .call_start = reader_call_start,
                                          .close_start = reader_close_start};
TABLE_ROW(toolset_types, saved_results);

typedef struct {
    Op op;
    const ToolCall *call;
    json_t *text;
    Id id;
} Saving;

static void saving_clear(void *self) {
    json_decref(((Saving *)self)->text);
}

static const OpType saving_type = {.size = sizeof(Saving), .clear = saving_clear};

static void saved(Error *taken_err, json_t *taken_path, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) path = taken_path;
    Saving *saving = self;
    if (op_stopped(&saving->op))
        return;
    const char *text = json_string_value(saving->text);
    size_t length = json_string_length(saving->text), half = overflow_page(saving->call->spec) / 2;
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
        offer_reader(toolset_sibling(saving->call->toolset, &saved_results));
        buf_printf(&cut, "%s saved in %s.txt ; call read_saved_result with that file and offset %zu", part,
                   saving->id.text, u8_mbsnlen((const uint8_t *)text, kept));
    }
    buf_puts(&cut, "]\n");
    buf_add(&cut, text + resumed, length - resumed);
    op_finish(&saving->op, NULL, json_textn(cut.data, cut.length));
}

Op *overflow_start(const ToolCall *call, const json_t *text, Then then) {
    Saving *saving = op_new(&saving_type, then);
    saving->call = call;
    saving->text = json_share(text);
    saving->id = id_new();
    const char *whole = json_string_value(text);
    size_t length = text_cut(whole, json_string_length(text), SAVED_LIMIT);
    if (overflow_goes_to_file(call->spec)) {
        AUTO(json_t) params = json_pack("{s:s}", "id", saving->id.text);
        toolhost_feed_start(save_method.name, params, whole, length, THEN(saving, saved));
        return &saving->op;
    }
    AUTO(char) body = xstrndup(whole, length);
    AUTO(char) name = xformat("%s.txt", saving->id.text);
    store_result_save_start(call->toolset->store, name, body, RESULTS_KEPT, THEN(saving, saved));
    return &saving->op;
}
