/* Turns a tool's outcome into what the model is told. */
#include "agentd/toolbox/overflow.h"
#include "agentd/toolbox/redact_cuts.h"
#include "agentd/toolbox/toolbox.h"
#include "agentd/toolbox/toon.h"
#include "lib/base/redact.h"

typedef struct {
    Op op;
    const ToolCall *call;
    ToolResult result, *out;
} Calling;

static void deliver(Error *err, json_t *text, void *self) {
    Calling *calling = self;
    calling->result.text = text;
    op_finish(&calling->op, err, NULL);
}

/* Some protocols have no flag for a failed result, so its text says so. */
static void add_outcome(Buf *text, const ToolCall *call, const Error *err, const json_t *result) {
    if (err && err->remedy)
        buf_printf(text, "Error: %s\nTry: %s", err->message, err->remedy);
    else if (err)
        buf_printf(text, "Error: %s", err->message);
    else if (!json_is_string(result) && result && !json_is_null(result))
        buf_json(text, result);
    else if (!toon_is_wanted(call->toolset->config.toon, call) || !toon_add(text, result))
        buf_add(text, json_string_value(result) ?: "", json_string_length(result));
}

static void tool_done(Error *taken_err, json_t *taken_result, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) result = taken_result;
    Calling *calling = self;
    if (op_stopped(&calling->op))
        return;
    AUTO_BUF raw = {0};
    AUTO_BUF clean = {0};
    calling->result.failed = err;
    add_outcome(&raw, calling->call, err, result);
    /* It may be megabytes, so each copy goes as soon as the next is made. */
    error_free(MOVE(err));
    json_decref(MOVE(result));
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
    buf_clear(&clean);
    if (json_string_length(text) > overflow_limit(calling->call->spec))
        overflow_start(calling->call, text, THEN(calling, deliver));
    else
        deliver(NULL, MOVE(text), calling);
}

static void calling_clear(void *self) {
    Calling *calling = self;
    if (calling->op.error)
        json_decref(calling->result.text);
    else
        *calling->out = calling->result;
}

Op *checked_call_start(const CheckedCall *checked, ToolCall *call, ToolResult *out, Then then) {
    static const OpType type = {.size = sizeof(Calling), .clear = calling_clear};
    call->spec = checked->spec;
    call->toolset = checked->toolset;
    call->tool = checked->tool;
    call->arguments = checked->arguments;
    call->path_rules = checked->path_rules;
    Calling *calling = op_new(&type, then);
    calling->call = call;
    calling->out = out;
    if (!op_stopped(&calling->op))
        call->toolset->type->call_start(call, THEN(calling, tool_done));
    return &calling->op;
}
