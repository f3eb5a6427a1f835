/* `execution.thinking`: a model thinks the message over first, and its thoughts join the system prompt. */
#include <unistr.h>

#include "agentd/stages/consult.h"

enum { DEFAULT_MIN_INPUT_LENGTH = 50 };

static const char stock_prompt[] =
    "Do not answer or act yet. Think the request over: what is really wanted, what is unclear or could go "
    "wrong, and the best way to go about it. Be brief.";

static bool applies(const Occasion *at) {
    const json_t *message = jget(at->run->state.accepted, "message");
    return (int64_t)u8_mbsnlen((const uint8_t *)json_string_value(message), json_string_length(message)) >=
           jint_or(jget(at->run->settings, "thinking"), "min_input_length", DEFAULT_MIN_INPUT_LENGTH);
}

static json_t *conclude(const Occasion *at, const json_t *answer) {
    const char *thoughts = jstr(answer, "text");
    if (text_is_blank(thoughts))
        return consult_shrug(answer, "going on without it", "the model said nothing");
    return json_pack("{s:s, s:o}", "summary", thoughts, "system",
                     json_textf("Your thoughts on the latest request, before you began:\n%s", thoughts));
}

static Op *start(const Occasion *at, Then then) {
    const char *prompt = jstr(jget(at->run->settings, "thinking"), "prompt");
    AUTO_BUF system = {0};
    AUTO_BUF question = {0};
    buf_printf(&system,
               "%s\n\nThe tools that you will have:", jstr_or(jget(at->run->settings, "prompt"), "head", ""));
    side_call_add_tools(&system, at->run);
    buf_printf(&system, "\n\n%s", text_is_blank(prompt) ? stock_prompt : prompt);
    side_call_add_request(&question, at->run);
    return consult_start(at, "thinking", system.data, buf_text(&question), conclude, then);
}

const Stage stage_thinking = {.name = "thinking",
                              .point = BEFORE_FIRST_TURN,
                              .setting = "thinking",
                              .applies = applies,
                              .start = start};
