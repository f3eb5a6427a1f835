/* Hooks: the user's commands, run in the tool host. An occasion's hooks run one after another. */
#include <ctype.h>

#include "agentd/run/stage.h"
#include "agentd/run/thread.h"
#include "agentd/toolhost/run_program.h"
#include "agentd/toolhost/transcript.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/pattern.h"

enum { DEFAULT_TIMEOUT_S = 60, BLOCKING_STATUS = 2, OUTPUT_BYTES = 8 << 20, TEXT_BYTES = 16 << 10 };

/* One run of a hook. */
typedef struct {
    json_t *hook;
    const char *tool; /* what the hook is told that the tool is called; NULL if this is no call */
    bool is_second;   /* the same hook as the one before, under the tool's other name */
} Step;

typedef struct {
    Op op;
    const Occasion *at;
    const char *kind;
    Buf steps;
    size_t next;
    const Step *step;
    json_t *input, *outcome;
    json_t *shown; /* the arguments that the present hook is given */
    Op *program;
    Buf printed[2];
} Chain;

static bool is_about_call(const Occasion *at) {
    return at->point == BEFORE_CALL || at->point == AFTER_CALL;
}

/* The names under which a hook with this matcher runs. A hook that tests `tool_name` for "shell" must see a
 * background job too, and one that tests for "run_background_job" must still see that, so there may be two.
 */
static size_t names_for(const Occasion *at, const char *matcher, const char *names[2]) {
    if (!is_about_call(at)) {
        names[0] = jstr(at->facts, "tool");
        return 1;
    }
    const char *known[] = {jstr(at->facts, "tool"), jstr(at->facts, "stand_in")};
    const char *alias = jstr(at->facts, "alias");
    size_t count = 0;
    for (size_t i = 0; i < COUNT(known); i++)
        if (known[i] && (!*matcher || pattern_may_match(matcher, known[i])))
            names[count++] = known[i];
    if (!count && alias && pattern_may_match(matcher, alias))
        names[count++] = alias;
    return count;
}

/* Each command once. A helper is no session of its own, so only its calls have hooks. */
static void find_steps(Buf *steps, const Occasion *at, const char *kind) {
    if (jget(at->run->state.accepted, "helper") && !is_about_call(at))
        return;
    AUTO(json_t) seen = json_object();
    EACH_ITEM(jget(config_policy("hooks"), kind), entry) {
        const char *names[2];
        size_t count = names_for(at, jstr_or(entry, "matcher", ""), names);
        AUTO(json_t) group = json_incref(jget(entry, "hooks")) ?: json_pack("[O]", entry);
        EACH_ITEM(count ? group : NULL, hook) {
            for (size_t i = 0; i < count && !jget(seen, jstr(hook, "command")); i++)
                buf_add(steps, &(Step){json_incref(hook), names[i], i > 0}, sizeof(Step));
            jset(seen, jstr(hook, "command"), json_true());
        }
    }
}

static const Step *step_at(const Buf *steps, size_t index) {
    return index < steps->length / sizeof(Step) ? (const Step *)steps->data + index : NULL;
}

static void steps_clear(Buf *steps) {
    for (size_t i = 0; step_at(steps, i); i++)
        json_decref(step_at(steps, i)->hook);
    buf_clear(steps);
}

static bool has_hooks(const Occasion *at, const char *kind) {
    __attribute__((cleanup(steps_clear))) Buf steps = {0};
    find_steps(&steps, at, kind);
    return steps.length;
}

/* `bash` has other names than `shell` for its arguments. The caller owns the result. */
static json_t *respelled(const Chain *chain, json_t *arguments, bool for_hook) {
    static const char *const names[][2] = {{"command", "cmd"}, {"working_dir", "cwd"}};
    if (!jstr_is(chain->at->facts, "tool", "bash") || !text_is(chain->step->tool, "shell"))
        return json_incref(arguments);
    json_t *copy = json_copy(arguments);
    for (size_t i = 0; i < COUNT(names); i++) {
        jset(copy, names[i][for_hook], json_incref(jget(arguments, names[i][!for_hook])));
        json_object_del(copy, names[i][!for_hook]);
    }
    return copy;
}

/* Adds a line to one of the outcome's texts. */
static void add_text(Chain *chain, const char *key, const char *text) {
    if (text_is_blank(text))
        return;
    text += strspn(text, " \t\r\n");
    AUTO_BUF excerpt = {0};
    transcript_excerpt(&excerpt, text, strlen(text), TEXT_BYTES);
    const char *shown = buf_text(&excerpt), *before = jstr(chain->outcome, key);
    size_t length = excerpt.length;
    while (length && strchr(" \t\r\n", shown[length - 1]))
        length--;
    AUTO(char) line = xstrndup(shown, length);
    if (!before)
        jset(chain->outcome, key, json_text(line));
    else if (!chain->step->is_second || !text_ends_with(before, line))
        jset(chain->outcome, key, json_textf("%s\n%s", before, line));
}

static void add_context(Chain *chain, const char *text) {
    add_text(chain, chain->at->point == BEFORE_FIRST_TURN ? "system" : "note", text);
}

/* A call that is still to come is blocked. One that has run cannot be, so the run stops. */
static void object(Chain *chain, const char *reason) {
    Point point = chain->at->point;
    const char *deed = point == AFTER_CALL ? "the run was stopped" : "objected to";
    AUTO(char) text = xformat("%s by a %s hook%s%s", point == BEFORE_CALL ? "blocked" : deed, chain->kind,
                              text_is_blank(reason) ? "" : ": ", reason ?: "");
    add_text(chain, point == BEFORE_CALL ? "refusal" : "note", text);
    add_text(chain, "summary", text);
    jset(chain->outcome, "failed", json_true());
    if (point == AFTER_CALL)
        jset(chain->outcome, "error",
             json_pack("{s:s, s:O}", "code", "stopped_by_hook", "message", jget(chain->outcome, "summary")));
}

static void fail(Chain *chain, const char *how) {
    const char *said = buf_text(&chain->printed[1]);
    AUTO(char) text = xformat("a %s hook failed: %s%s%s", chain->kind, how, *said ? "\n" : "", said);
    log_warn(chain->at->run->trace_id, "a %s hook failed: %s", chain->kind, how);
    if (chain->at->point == AFTER_CALL && jstr_is(chain->step->hook, "on_error", "block")) {
        object(chain, text);
        return;
    }
    if (chain->at->point == BEFORE_CALL) {
        add_text(chain, "refusal", "this call was not run, as its check did not pass:");
        add_text(chain, "refusal", text);
    }
    add_text(chain, "summary", text);
    jset(chain->outcome, "failed", json_true());
}

/* Docker Agent reads an answer's keys in any case. The caller owns the result. */
static json_t *with_lower_keys(json_t *answer) {
    if (!json_is_object(answer))
        return json_incref(answer);
    json_t *lower = json_object();
    EACH_MEMBER(answer, written, value) {
        AUTO(char) key = xstrdup(written);
        for (char *at = key; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        jset(lower, key, text_is(key, "hook_specific_output") ? with_lower_keys(value) : json_incref(value));
    }
    return lower;
}

/* Why the answer objects, which may be ""; NULL if it does not. */
static const char *objection_of(const json_t *answer) {
    const json_t *specific = jget(answer, "hook_specific_output");
    if (json_is_false(jget(answer, "continue")))
        return jstr(answer, "stop_reason") ?: jstr_or(answer, "reason", "");
    if (jstr_is(answer, "decision", "block"))
        return jstr_or(answer, "reason", "");
    if (jstr_is(specific, "permission_decision", "deny"))
        return jstr_or(specific, "permission_decision_reason", "");
    return NULL;
}

/* An answer that is not understood may have been meant to block. */
static const char *fault_of(const json_t *answer) {
    const json_t *specific = jget(answer, "hook_specific_output"), *input = jget(specific, "updated_input");
    const json_t *permission = jget(specific, "permission_decision"), *decision = jget(answer, "decision");
    AUTO(json_t) known = json_pack("[s, s, s, s]", "", "allow", "ask", "deny");
    if (jget(answer, "hookspecificoutput"))
        return "write hook_specific_output and its keys in snake case";
    if (jget(answer, "permission_decision") || (specific && !json_is_object(specific)))
        return "permission_decision belongs in the object hook_specific_output";
    if (permission && !json_array_has(known, json_string_value(permission) ?: "?"))
        return "permission_decision must be allow, ask or deny";
    if (decision && !jstr_is(answer, "decision", "block") && !jstr_is(answer, "decision", "allow") &&
        !jstr_is(answer, "decision", "approve") && !jstr_is(answer, "decision", ""))
        return "decision must be block, or be left out";
    if (jget(answer, "continue") && !json_is_boolean(jget(answer, "continue")))
        return "continue must be true or false";
    return input && !json_is_object(input) ? "updated_input must be an object" : NULL;
}

static void take_answer(Chain *chain, const json_t *answer) {
    const json_t *specific = jget(answer, "hook_specific_output");
    add_text(chain, "summary", jstr(answer, "system_message"));
    add_context(chain, jstr(specific, "additional_context"));
    if (objection_of(answer))
        object(chain, objection_of(answer));
    if (chain->at->point != BEFORE_CALL)
        return;
    if (jstr_is(specific, "permission_decision", "ask"))
        jset(chain->outcome, "asks", json_true());
    if (jget(specific, "updated_input"))
        jset(chain->outcome, "arguments", respelled(chain, jget(specific, "updated_input"), false));
}

static void take_output(Chain *chain) {
    const char *text = buf_text(&chain->printed[0]);
    text = text_after(text, "\xEF\xBB\xBF") ?: text;
    text += strspn(text, " \t\r\n");
    /* A guard's verdict may come after other output. */
    const char *later = chain->at->point == BEFORE_CALL && *text != '{' ? strstr(text, "\n{") : NULL;
    const char *json = later ?: *text == '{' ? text : NULL;
    if (!json) {
        if (chain->at->point != BEFORE_CALL)
            add_context(chain, text);
        return;
    }
    AUTO(json_t) written = NULL;
    AUTO(Error) err = error_wrap(json_parse(json, strlen(json), &written), "its output is not valid JSON");
    AUTO(json_t) answer = with_lower_keys(written);
    const char *fault = err ? err->message : fault_of(answer);
    if (fault && !objection_of(answer))
        fail(chain, fault);
    else
        take_answer(chain, answer);
}

static void printed(int stream, const char *data, size_t length, void *self) {
    Chain *chain = self;
    Buf *output = &chain->printed[stream - 1];
    if (output->length + length <= OUTPUT_BYTES)
        buf_add(output, data, length);
    else if (!op_stopped(chain->program))
        op_cancel_with(chain->program,
                       error_new(ERR_TOO_LARGE, "it printed more than %s", size_text(OUTPUT_BYTES).text));
}

static void run_next(Chain *chain);

static void hook_ended(Error *taken_err, json_t *taken_result, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) result = taken_result;
    Chain *chain = self;
    if (op_stopped(&chain->op))
        return;
    int64_t status = jint_or(result, "status", -1);
    AUTO(char) end = shell_describe_end(err, result);
    if (status == 0)
        take_output(chain);
    else if (status == BLOCKING_STATUS)
        object(chain, buf_text(&chain->printed[chain->printed[1].length > 0]));
    else
        fail(chain, end);
    run_next(chain);
}

static void start_step(Chain *chain) {
    const json_t *hook = chain->step->hook;
    if (!chain->step->is_second) {
        json_decref(chain->shown);
        chain->shown = json_incref(jget(chain->outcome, "arguments") ?: jget(chain->at->facts, "arguments"));
    }
    jset(chain->input, "tool_name", json_text(chain->step->tool));
    jset(chain->input, "tool_input", respelled(chain, chain->shown, true));
    AUTO(json_t) env = json_pack("{s:o}", "TRACEPARENT", run_traceparent(chain->at->run));
    json_object_update(env, jget(hook, "env"));
    Program program = {.command = jstr(hook, "command"), .env = env, .has_input = true, .on_output = printed};
    uint64_t timeout_ms = (uint64_t)(jint(hook, "timeout") ?: DEFAULT_TIMEOUT_S) * 1000;
    chain->program = op_limit(program_start(&program, THEN(chain, hook_ended)), timeout_ms,
                              error_new(ERR_TIMEOUT, "timed out after %s", duration_text(timeout_ms).text));
    AUTO_BUF input = {0};
    buf_json(&input, chain->input);
    buf_puts(&input, "\n");
    program_write(chain->program, input.data, input.length);
    program_close_input(chain->program);
}

static void run_next(Chain *chain) {
    while (!jget(chain->outcome, "refusal") && (chain->step = step_at(&chain->steps, chain->next++))) {
        buf_clear(&chain->printed[0]);
        buf_clear(&chain->printed[1]);
        if (!chain->at->was_interrupted) {
            start_step(chain);
            return;
        }
        if (chain->next == 1 || jstr_is(chain->step->hook, "on_error", "block"))
            fail(chain, "it was interrupted by a restart of the agent, and was not run again");
    }
    op_finish(&chain->op, NULL, json_incref(chain->outcome));
}

static json_t *input_for(const Occasion *at, const char *kind) {
    const RunState *state = &at->run->state;
    const char *workspace = toolhost_workspace() ?: "/", *workdir = jstr(state->accepted, "workdir");
    AUTO(char) folder = workdir ? path_join(workspace, workdir) : xstrdup(workspace);
    json_t *input =
        json_pack("{s:s, s:s, s:s, s:s*, s:s}", "session_id", state_thread_id(state), "trace_id",
                  at->run->trace_id, "agent", config_agent_name(), "cwd", folder, "hook_event_name", kind);
    jset(input, "agent_name", json_string(config_agent_name()));
    if (is_about_call(at) && jbool(state->accepted, "yolo"))
        jset(input, "safety_policy", json_string("unsafe"));
    if (jbool(at->facts, "failed"))
        jset(input, "tool_error", json_true());
    jset(input, at->point == ON_QUESTION ? "question_id" : "tool_use_id", json_text(at->key));
    jset(input, "tool_response", json_incref(jget(at->facts, "text")));
    jset(input, "tool_failed", json_incref(jget(at->facts, "failed")));
    jset(input, "reason", json_incref(jget(at->facts, "status")));
    if (at->point == BEFORE_FIRST_TURN)
        jset(input, "source",
             json_string(json_array_size(thread_earlier_messages(at->run)) ? "resume" : "startup"));
    return input;
}

static void chain_clear(void *self) {
    Chain *chain = self;
    steps_clear(&chain->steps);
    json_decref(chain->shown);
    json_decref(chain->input);
    json_decref(chain->outcome);
    buf_clear(&chain->printed[0]);
    buf_clear(&chain->printed[1]);
}

static Op *chain_start(const Occasion *at, const char *kind, Then then) {
    static const OpType type = {.size = sizeof(Chain), .clear = chain_clear};
    Chain *chain = op_new(&type, then);
    chain->at = at;
    chain->kind = kind;
    find_steps(&chain->steps, at, kind);
    chain->input = input_for(at, kind);
    chain->outcome = json_object();
    if (!chain->steps.length)
        jset(chain->outcome, "silent", json_true());
    run_next(chain);
    return &chain->op;
}

/* A run that is stopped while it waits for its turn has opened no session. */
static bool has_begun(const Occasion *at) {
    return at->run->state.turns || stages_outcomes(at->run, BEFORE_FIRST_TURN, NULL);
}

/* A top run's answer leaves the agent waiting for the next message. */
static bool awaits_message(const Occasion *at) {
    return !jget(at->run->state.accepted, "root_trace_id") && !jstr_is(at->facts, "status", "cancelled");
}

#define HOOK_STAGE(id, kind, where, condition)                                                               \
    static bool id##_applies(const Occasion *at) {                                                           \
        return condition;                                                                                    \
    }                                                                                                        \
    static Op *id##_start(const Occasion *at, Then then) {                                                   \
        return chain_start(at, kind, then);                                                                  \
    }                                                                                                        \
    const Stage stage_##id = {kind, where, "hooks", true, id##_applies, id##_start, true, NULL}

HOOK_STAGE(session_start, "session_start", BEFORE_FIRST_TURN,
           has_hooks(at, "session_start") || has_hooks(at, "session_end"));
HOOK_STAGE(pre_tool_use, "pre_tool_use", BEFORE_CALL, has_hooks(at, "pre_tool_use"));
HOOK_STAGE(post_tool_use, "post_tool_use", AFTER_CALL, has_hooks(at, "post_tool_use"));
HOOK_STAGE(question_asked, "on_user_input", ON_QUESTION, has_hooks(at, "on_user_input"));
HOOK_STAGE(message_awaited, "on_user_input", BEFORE_END,
           has_hooks(at, "on_user_input") && awaits_message(at));
HOOK_STAGE(session_end, "session_end", BEFORE_END, has_hooks(at, "session_end") && has_begun(at));
