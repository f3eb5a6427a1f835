/* `user_prompt`, and the built-in `ask_user`: the model puts a question to the user. */
#include "agentd/run/question.h"
#include "lib/base/embed.h"

EMBED(user_prompt_definitions, "agentd/tools/user_prompt.json");

static Error *report(const ToolCall *call, const json_t *answer, Buf *text) {
    if (json_is_string(answer))
        buf_puts(text, json_string_length(answer) ? json_string_value(answer) : "(an empty answer)");
    else
        buf_json(text, answer);
    return NULL;
}

static Op *call_start(const ToolCall *call, Then then) {
    const json_t *arguments = call->arguments;
    bool builtin = tool_call_is(call, "ask_user");
    const char *title = builtin ? "" : jstr_or(arguments, "title", "");
    AUTO(json_t) question = json_pack("{s:s++, s:O*}", "message", title, *title ? "\n" : "",
                                      jstr(arguments, builtin ? "question" : "message"), "schema",
                                      builtin ? NULL : jget(arguments, "schema"));
    Then step = tool_report_then(call, report, then);
    question_ask_start(call, question, step);
    return step.parent;
}

static void open_toolset(Toolset *toolset) {
    toolset_offer_defined(toolset, user_prompt_definitions, toolset->type->name);
}

static const ToolsetType user_prompt = {.name = "user_prompt",
                                        .open = open_toolset,
                                        .call_start = call_start},
                         ask_user = {
                             .name = "builtin:ask_user", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, user_prompt);
TABLE_ROW(toolset_types, ask_user);
