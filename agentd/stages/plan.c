/* `execution.mode: planned`: a plan is made first, and joins the message. */
#include "agentd/stages/consult.h"

enum { DEFAULT_MAX_STEPS = 10 };

static size_t max_steps(const StageContext *at) {
    return (size_t)at->run->pinned->plan->max_steps ?: DEFAULT_MAX_STEPS;
}

static void conclude(const StageContext *at, const SideAnswer *answer) {
    AUTO(json_t) plan = side_answer_object(answer);
    AUTO_BUF steps = {0};
    size_t count = 0;
    EACH_ITEM(jget(plan, "steps"), step) {
        const char *what = json_string_value(step) ?: jstr(step, "description"), *tool = jstr(step, "tool");
        if (text_is_blank(what) || count == max_steps(at))
            continue;
        buf_printf(&steps, "\n%zu. %s", ++count, what);
        if (!text_is_blank(tool))
            buf_printf(&steps, " (%s)", tool);
    }
    if (!count) {
        consult_give_up(at, answer, "going on without a plan", "the model's answer held none");
        return;
    }
    char *text = xformat("%s%s", jstr_or(plan, "goal", ""), steps.data);
    at->outcome->summary = text;
    at->outcome->note = xformat("Carry out this plan step by step, and then answer. %s%s",
                                *text == '\n' ? "" : "Goal: ", text);
}

static Op *start(const StageContext *at, Then then) {
    AUTO_BUF system = {0};
    AUTO_BUF question = {0};
    buf_printf(&system, "%s\n\nYour tools:", at->run->pinned->prompt.head ?: "");
    side_call_add_tools(&system, at->run);
    buf_printf(
        &system,
        "\n\nDo not act yet. Write a plan of at most %zu steps for the request, as JSON alone:\n"
        "{\"goal\": \"…\", \"steps\": [{\"id\": 1, \"description\": \"…\", \"tool\": \"a tool's name, or "
        "null\"}]}",
        max_steps(at));
    side_call_add_request(&question, at->run);
    SideQuestion asked = {"plan", .system = system.data, .text = buf_text(&question), .is_optional = true};
    return consult_start(at, asked, conclude, then);
}

static bool is_on(const Run *run) {
    return run->pinned->plan;
}

const Stage stage_plan = {.name = "plan", .point = BEFORE_FIRST_TURN, .is_on = is_on, .start = start};
