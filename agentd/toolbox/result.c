/* Turns a tool's outcome into what the model is told. */
#include "agentd/toolbox/overflow.h"
#include "agentd/toolbox/toolbox.h"
#include "agentd/toolbox/toon.h"
#include "lib/base/redact.h"

typedef struct {
    Op op;
    const ToolCall *call;
    bool failed;
} Calling;

static void deliver(Error *err, json_t *text, void *self) {
    Calling *calling = self;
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
    redact_add(&clean, buf_text(&raw), raw.length, false);
    if (text_is_blank(clean.data))
        buf_puts(&clean, "(no output)");
    AUTO(json_t) text = json_textn(clean.data, clean.length);
    if (json_string_length(text) > overflow_limit(calling->call->spec))
        overflow_start(calling->call, text, THEN(calling, deliver));
    else
        deliver(NULL, MOVE(text), calling);
}

Op *toolbox_call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Calling)};
    Calling *calling = op_new(&type, then);
    calling->call = call;
    if (!op_stopped(&calling->op))
        call->toolset->type->call_start(call, THEN(calling, tool_done));
    return &calling->op;
}
