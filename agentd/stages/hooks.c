/* Hooks: the user's commands, run in the tool host. An occasion's hooks run one after another. */
#include "agentd/run/stage.h"
#include "agentd/run/thread.h"
#include "agentd/tools/shell/run.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/pattern.h"
#include "lib/base/redact.h"

enum { DEFAULT_TIMEOUT_S = 60, BLOCKING_STATUS = 2, OUTPUT_BYTES = 8 << 20, TEXT_BYTES = 16 << 10 };

typedef struct {
    Op op;
    const Occasion *at;
    const char *kind;
    json_t *hooks, *input, *outcome;
    size_t next;
    Op *program;
    Buf printed[2];
} Chain;

/* Each command once. The caller owns the array. */
static json_t *hooks_for(const Occasion *at, const char *kind) {
    json_t *listed = jget(jget(at->run->settings, "hooks"), kind), *hooks = json_array();
    AUTO(json_t) seen = json_object();
    EACH_ITEM(listed, entry) {
        const char *matcher = jstr_or(entry, "matcher", "");
        AUTO(json_t) group = json_incref(jget(entry, "hooks")) ?: json_pack("[O]", entry);
        if (*matcher && !pattern_may_match(matcher, jstr_or(at->facts, "tool", "")) &&
            !pattern_may_match(matcher, jstr_or(at->facts, "alias", "")))
            continue;
        EACH_ITEM(group, hook) {
            if (!jget(seen, jstr(hook, "command")))
                json_array_append(hooks, hook);
            jset(seen, jstr(hook, "command"), json_true());
        }
    }
    return hooks;
}

static bool has_hooks(const Occasion *at, const char *kind) {
    AUTO(json_t) hooks = hooks_for(at, kind);
    return json_array_size(hooks);
}

/* Adds a line to one of the outcome's texts. */
static void add_text(Chain *chain, const char *key, const char *text) {
    if (text_is_blank(text))
        return;
    AUTO(json_t) clean = redact_text(text + strspn(text, " \t\r\n"));
    const char *shown = json_string_value(clean), *before = jstr(chain->outcome, key);
    size_t length = text_cut(shown, strlen(shown), TEXT_BYTES);
    while (length && strchr(" \t\r\n", shown[length - 1]))
        length--;
    jset(chain->outcome, key, json_textf("%s%s%.*s", before ?: "", before ? "\n" : "", (int)length, shown));
}

static void add_context(Chain *chain, const char *text) {
    add_text(chain, chain->at->point == BEFORE_FIRST_TURN ? "system" : "note", text);
}

/* Only a call that is still to come can be blocked. Of one that has run, the model hears the objection. */
static void object(Chain *chain, const char *reason) {
    AUTO(char) text =
        xformat("%s by a %s hook%s%s", chain->at->point == BEFORE_CALL ? "blocked" : "objected to",
                chain->kind, text_is_blank(reason) ? "" : ": ", reason ?: "");
    add_text(chain, chain->at->point == BEFORE_CALL ? "refusal" : "note", text);
    add_text(chain, "summary", text);
    jset(chain->outcome, "failed", json_true());
}

static void fail(Chain *chain, const char *how) {
    const char *said = buf_text(&chain->printed[1]);
    AUTO(char) text = xformat("a %s hook failed: %s%s%s", chain->kind, how, *said ? "\n" : "", said);
    log_warn(chain->at->run->trace_id, "a %s hook failed: %s", chain->kind, how);
    if (chain->at->point == BEFORE_CALL) {
        add_text(chain, "refusal", "this call was not run, as its check did not pass:");
        add_text(chain, "refusal", text);
    }
    add_text(chain, "summary", text);
    jset(chain->outcome, "failed", json_true());
}

/* An answer that is not understood may have been meant to block. */
static const char *fault_of(const json_t *answer) {
    const json_t *specific = jget(answer, "hook_specific_output"), *input = jget(specific, "updated_input");
    const json_t *permission = jget(specific, "permission_decision"), *decision = jget(answer, "decision");
    AUTO(json_t) known = json_pack("[s, s, s, s]", "", "allow", "ask", "deny");
    if (jget(answer, "hookSpecificOutput"))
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
    if (json_is_false(jget(answer, "continue")))
        object(chain, jstr(answer, "stop_reason") ?: jstr(answer, "reason"));
    else if (jstr_is(answer, "decision", "block"))
        object(chain, jstr(answer, "reason"));
    else if (jstr_is(specific, "permission_decision", "deny"))
        object(chain, jstr(specific, "permission_decision_reason"));
    if (chain->at->point != BEFORE_CALL)
        return;
    if (jstr_is(specific, "permission_decision", "ask"))
        jset(chain->outcome, "asks", json_true());
    jset(chain->outcome, "arguments", json_incref(jget(specific, "updated_input")));
    jset(chain->input, "tool_input", json_incref(jget(specific, "updated_input")));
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
    AUTO(json_t) answer = NULL;
    AUTO(Error) err = error_wrap(json_parse(json, strlen(json), &answer), "its output is not valid JSON");
    const char *fault = err ? err->message : fault_of(answer);
    if (fault)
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

static void run_next(Chain *chain) {
    const json_t *hook = json_array_get(chain->hooks, chain->next++);
    if (!hook || jget(chain->outcome, "refusal")) {
        op_finish(&chain->op, NULL, json_incref(chain->outcome));
        return;
    }
    buf_clear(&chain->printed[0]);
    buf_clear(&chain->printed[1]);
    Program program = {.command = jstr(hook, "command"), .has_input = true, .on_output = printed};
    uint64_t timeout_ms = (uint64_t)(jint(hook, "timeout") ?: DEFAULT_TIMEOUT_S) * 1000;
    chain->program = op_limit(program_start(&program, THEN(chain, hook_ended)), timeout_ms,
                              error_new(ERR_TIMEOUT, "timed out after %s", duration_text(timeout_ms).text));
    AUTO_BUF input = {0};
    buf_json(&input, chain->input);
    buf_puts(&input, "\n");
    program_write(chain->program, input.data, input.length);
    program_close_input(chain->program);
}

static json_t *input_for(const Occasion *at, const char *kind) {
    const RunState *state = &at->run->state;
    const char *workspace = toolhost_workspace() ?: "/", *workdir = jstr(state->accepted, "workdir");
    AUTO(char) folder = workdir ? path_join(workspace, workdir) : xstrdup(workspace);
    json_t *input =
        json_pack("{s:s, s:s, s:s, s:s*, s:s}", "session_id", state_thread_id(state), "trace_id",
                  at->run->trace_id, "agent", config_agent_name(), "cwd", folder, "hook_event_name", kind);
    jset(input, "tool_name", json_incref(jget(at->facts, "tool")));
    jset(input, "tool_input", json_incref(jget(at->facts, "arguments")));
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
    json_decref(chain->hooks);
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
    chain->hooks = hooks_for(at, kind);
    chain->input = input_for(at, kind);
    chain->outcome = json_object();
    if (!json_array_size(chain->hooks)) {
        jset(chain->outcome, "silent", json_true());
    } else if (at->was_interrupted) {
        fail(chain, "it was interrupted by a restart of the agent, and was not run again");
        json_array_clear(chain->hooks);
    }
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
    const Stage stage_##id = {kind, where, "hooks", true, id##_applies, id##_start}

HOOK_STAGE(session_start, "session_start", BEFORE_FIRST_TURN,
           has_hooks(at, "session_start") || has_hooks(at, "session_end"));
HOOK_STAGE(pre_tool_use, "pre_tool_use", BEFORE_CALL, has_hooks(at, "pre_tool_use"));
HOOK_STAGE(post_tool_use, "post_tool_use", AFTER_CALL, has_hooks(at, "post_tool_use"));
HOOK_STAGE(question_asked, "on_user_input", ON_QUESTION, has_hooks(at, "on_user_input"));
HOOK_STAGE(message_awaited, "on_user_input", BEFORE_END,
           has_hooks(at, "on_user_input") && awaits_message(at));
HOOK_STAGE(session_end, "session_end", BEFORE_END, has_hooks(at, "session_end") && has_begun(at));
