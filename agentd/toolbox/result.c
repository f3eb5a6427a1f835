/* Turns a tool's outcome into what the model is told. */
#include "agentd/toolbox/overflow.h"
#include "agentd/toolbox/toolbox.h"
#include "agentd/toolbox/toon.h"
#include "lib/base/redact.h"

typedef struct {
    Op op;
    const ToolCall *call;
    bool failed;
    json_t *text;
    ToolResult *out;
} Calling;

static void deliver(Error *err, json_t *text, void *self) {
    Calling *calling = self;
    if (calling->out) {
        calling->text = text;
        op_finish(&calling->op, err, NULL);
        return;
    }
    op_finish(&calling->op, err,
              err ? NULL : json_pack("{s:o, s:b}", "text", text, "failed", calling->failed));
}

/* Some protocols have no flag for a failed result, so its text says so. */
static void add_outcome(Buf *text, const ToolCall *call, const Error *err, const json_t *result) {
    if (err)
        buf_printf(text, "Error: %s%s%s", err->message, err->remedy ? "\nTry: " : "", err->remedy ?: "");
    else if (!json_is_string(result) && result && !json_is_null(result))
        buf_json(text, result);
    else if (!toon_is_wanted(jstr(call->toolset->config, "toon"), call) || !toon_add(text, result))
        buf_add(text, json_string_value(result) ?: "", json_string_length(result));
}

/* Where a tool has left text out, it puts an ellipsis or a note in brackets on a line of its own. */
static size_t cut_mark_at(const char *at) {
    static const char *const marks[] = {"…", "\n[", " here]\n"};
    for (size_t i = 0; i < COUNT(marks); i++)
        if (*at == *marks[i] && text_after(at, marks[i]))
            return strlen(marks[i]);
    return 0;
}

static void add_piece(Buf *out, const char *piece, size_t length, bool ends_at_cut) {
    size_t first = redact_end_after(piece, length);
    size_t last = ends_at_cut ? redact_start_before(piece + first, length - first) : 0;
    buf_puts(out, first ? REDACTED : "");
    buf_add(out, piece + first, length - first - last);
    buf_puts(out, last ? REDACTED : "");
}

/* A tool may have cut its text in the middle of a secret, as the tool host knows none. What is further than
 * `shown` from both ends will come through here again if it is read. */
static void redact_at_cuts(Buf *out, const Buf *text, size_t shown) {
    const char *start = buf_text(text), *piece = start, *end = start + text->length;
    for (const char *at = start; at < end;) {
        if ((size_t)(at - start) > shown && (size_t)(end - at) > shown)
            at = end - shown;
        size_t mark = cut_mark_at(at);
        if (mark) {
            add_piece(out, piece, (size_t)(at - piece), true);
            buf_add(out, at, mark);
            piece = at + mark;
        }
        at += mark ?: 1;
    }
    add_piece(out, piece, text->length - (size_t)(piece - start), false);
}

static void tool_done(Error *taken_err, json_t *taken_result, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) result = taken_result;
    Calling *calling = self;
    if (op_stopped(&calling->op))
        return;
    AUTO_BUF raw = {0};
    AUTO_BUF clean = {0};
    calling->failed = err;
    add_outcome(&raw, calling->call, err, result);
    for (char *nul = raw.data; nul && (nul = memchr(nul, '\0', raw.length - (size_t)(nul - raw.data)));)
        *nul = ' ';
    AUTO_BUF redacted = {0};
    redact_add(&redacted, buf_text(&raw), raw.length, false);
    buf_clear(&raw);
    redact_at_cuts(&clean, &redacted, 2 * overflow_limit(calling->call->spec));
    buf_clear(&redacted);
    if (text_is_blank(clean.data))
        buf_puts(&clean, "(no output)");
    AUTO(json_t) text = json_textn(clean.data, clean.length);
    if (json_string_length(text) > overflow_limit(calling->call->spec))
        overflow_start(calling->call, text, THEN(calling, deliver));
    else
        deliver(NULL, MOVE(text), calling);
}

static void calling_clear(void *self) {
    Calling *calling = self;
    if (calling->out && !calling->op.error)
        *calling->out = (ToolResult){MOVE(calling->text), calling->failed};
    json_decref(calling->text);
}

Op *checked_call_start(const CheckedCall *checked, ToolCall *call, ToolResult *out, Then then) {
    call->toolset = checked->toolset;
    call->tool = checked->tool->details;
    call->arguments = checked->arguments;
    call->path_rules = checked->path_rules;
    Calling *calling = (Calling *)toolbox_call_start(call, then);
    calling->out = out;
    return &calling->op;
}

Op *toolbox_call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Calling), .clear = calling_clear};
    Calling *calling = op_new(&type, then);
    calling->call = call;
    if (!op_stopped(&calling->op))
        call->toolset->type->call_start(call, THEN(calling, tool_done));
    return &calling->op;
}
