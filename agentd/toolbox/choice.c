/* Old: the JSON forms of toolbox_check() and checked.spec = (const Spec *)jint((const json_t *)call->tool,
   "spec"); checked_call_start(). */
#include "agentd/toolbox/toolbox.h"

void tool_choice_clear(ToolChoice *choice) {
    json_decref(choice->tool);
    json_decref(choice->names);
    checked_call_clear(&choice->checked);
    *choice = (ToolChoice){0};
}

Error *toolbox_choose(Toolbox *toolbox, ToolView view, const ToolRequest *request, ToolChoice *out) {
    static const char *const effects[] = {"writes", "reads", "delegates"};
    CheckedCall call = {0};
    Error *err = toolbox_check(toolbox, view, request, &call);
    if (err)
        return err;
    *out =
        (ToolChoice){call.toolset,
                     json_pack("{s:s, s:b, s:b, s:o*, s:I}", "effect", effects[call.tool->effect], "ordered",
                               call.tool->is_ordered, "repeatable", call.tool->is_repeatable, "polls",
                               call.tool->polls ? json_true() : NULL, "typed", (json_int_t)call.tool),
                     call.arguments,
                     json_pack("{s:s, s:s*, s:s*}", "tool", call.names.name, "alias", call.names.alias,
                               "stand_in", call.names.stand_in),
                     call.path_rules,
                     call.asks,
                     call.asks_again,
                     call};
    jset(out->tool, "spec", json_integer((json_int_t)call.spec));
    jset(out->tool, "workdir", json_text(request->workdir));
    return NULL;
}

typedef struct {
    Op op;
    ToolResult result;
} Calling;

static void called(Error *err, json_t *nothing, void *self) {
    Calling *calling = self;
    op_finish(self, err,
              err ? NULL
                  : json_pack("{s:o, s:b}", "text", calling->result.text, "failed", calling->result.failed));
}

Op *toolbox_call_start(ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Calling)};
    Calling *calling = op_new(&type, then);
    CheckedCall checked = {.toolset = call->toolset,
                           .tool = (Tool *)jint((const json_t *)call->tool, "typed"),
                           .arguments = (json_t *)call->arguments,
                           .path_rules = (json_t *)call->path_rules};
    call->workdir = jstr((const json_t *)call->tool, "workdir");
    checked.spec = (const Spec *)jint((const json_t *)call->tool, "spec");
    checked_call_start(&checked, call, &calling->result, THEN(calling, called));
    return &calling->op;
}
