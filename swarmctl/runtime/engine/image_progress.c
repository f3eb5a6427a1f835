/* Imports, pulls and builds answer 200 at once, then report progress and failure as lines of JSON. */
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/terminal/output.h"

enum { REPORT_EVERY_MS = 2000, OUTPUT_KEPT_BYTES = 1500 };

typedef struct {
    Op op;
    char *title;
    Buf pending;
    Buf output;     /* the end of what a build printed, to explain a failure */
    json_t *layers; /* id to {current, total} */
    uint64_t reported_ms;
} Progress;

static bool report_is_due(Progress *progress) {
    if (!progress->title || clock_monotonic_ms() - progress->reported_ms < REPORT_EVERY_MS)
        return false;
    progress->reported_ms = clock_monotonic_ms();
    return true;
}

static void note_download(Progress *progress, const json_t *message) {
    json_t *layer = jget(progress->layers, jstr(message, "id"));
    if (jstr_is(message, "status", "Downloading"))
        json_object_set(progress->layers, jstr(message, "id"), jget(message, "progressDetail"));
    else if (jstr_is(message, "status", "Download complete"))
        json_object_set(layer, "current", jget(layer, "total"));
    if (!json_object_size(progress->layers) || !report_is_due(progress))
        return;
    uint64_t current = 0, total = 0;
    EACH_MEMBER(progress->layers, id, detail) {
        current += (uint64_t)jint(detail, "current");
        total += (uint64_t)MAX(jint(detail, "total"), jint(detail, "current"));
    }
    output_progress("%s: %s of %s%s", progress->title, size_text(current).text, size_text(total).text,
                    current < total ? "" : ", unpacking");
}

/* The builder wraps a step's stderr in red. */
static void note_output(Progress *progress, const char *text) {
    text = text_after(text, "\033[91m") ?: text;
    AUTO(char) plain =
        xstrndup(text, strlen(text) - (text_ends_with(text, "\033[0m") ? strlen("\033[0m") : 0));
    if (text_after(plain, " ---> ") || text_after(plain, "Step ") ||
        text_after(plain, "Removing intermediate") || text_after(plain, "Successfully "))
        return;
    Buf *output = &progress->output;
    buf_puts(output, plain);
    for (const char *end; output->length > OUTPUT_KEPT_BYTES && (end = strchr(output->data, '\n'));)
        buf_consume(output, (size_t)(end + 1 - output->data));
    if (text_is_blank(plain) || !report_is_due(progress))
        return;
    AUTO_BUF shown = {0};
    text_add_excerpt(&shown, plain, 100);
    output_progress("%s: %s", progress->title, buf_text(&shown));
}

static Error *note_message(Progress *progress, const json_t *message) {
    const json_t *detail = jget(message, "errorDetail");
    const char *failure = jstr(detail, "message") ?: jstr(message, "error");
    Buf *output = &progress->output;
    if (failure && jint(detail, "code") && !text_is_blank(buf_text(output)))
        return error_new(ERR_FAILED, "the installer failed with status %d:\n%.*s", (int)jint(detail, "code"),
                         (int)output->length - text_ends_with(output->data, "\n"), output->data);
    if (failure)
        return error_new(ERR_FAILED, "%s", failure);
    if (jstr(message, "stream"))
        note_output(progress, jstr(message, "stream"));
    else if (jstr(message, "id"))
        note_download(progress, message);
    return NULL;
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    Progress *progress = user;
    Buf *pending = &progress->pending;
    Error *err = NULL;
    buf_add(pending, data, length);
    for (const char *end; !err && (end = memchr(buf_text(pending), '\n', pending->length));) {
        AUTO(json_t) message = NULL;
        size_t used = (size_t)(end + 1 - pending->data);
        error_free(json_parse(pending->data, used, &message));
        err = note_message(progress, message);
        buf_consume(pending, used);
    }
    return err;
}

static void progress_clear(void *self) {
    Progress *progress = self;
    free(progress->title);
    buf_clear(&progress->pending);
    buf_clear(&progress->output);
    json_decref(progress->layers);
}

Op *image_progress_start(const HttpRequest *request, const char *path, const char *title, Then then) {
    static const OpType type = {.size = sizeof(Progress), .clear = progress_clear};
    Progress *progress = op_new(&type, then);
    progress->title = xstrdup(title);
    progress->layers = json_object();
    progress->reported_ms = clock_monotonic_ms();
    if (title)
        output_progress("%s", title);
    EngineCall call = {.http = *request, .slow = true};
    call.http.method = "POST";
    call.http.on_data = data_arrived;
    engine_start(&call, THEN(progress, op_forward), "%s", path);
    return &progress->op;
}
