#include "swarmctl/terminal/live.h"

#include "swarmctl/terminal/describe.h"
#include "swarmctl/terminal/transcript.h"

enum { EXCERPT_BYTES = 100, FAILURE_BYTES = 300 };

struct Live {
    Transcript *transcript;
    bool on_terminal;
    char *top;        /* its trace_id */
    json_t *calls;    /* in progress: "TRACE_ID/CALL_ID" to {name, arguments} */
    json_t *scripted; /* the agents that have been labelled so */
    Buf last_message;
};

typedef void Handler(Live *live, Speaker *speaker, const json_t *event);
typedef struct {
    const char *name;
    Handler *show;
} Kind;

Live *live_new(void) {
    Live *live = xalloc(sizeof *live);
    *live = (Live){.transcript = transcript_new(),
                   .on_terminal = isatty(STDOUT_FILENO) && isatty(STDERR_FILENO),
                   .calls = json_object(),
                   .scripted = json_object()};
    return live;
}

void live_free(Live *live) {
    transcript_free(live->transcript);
    free(live->top);
    json_decref(live->calls);
    json_decref(live->scripted);
    buf_clear(&live->last_message);
    free(live);
}

void live_flush(Live *live) {
    if (live)
        transcript_flush(live->transcript);
}

bool live_has_shown(const Live *live, const char *answer) {
    return live->on_terminal && text_is(buf_text(&live->last_message), answer);
}

static void note_excerpt(Speaker *speaker, Style style, const char *mark, const char *name,
                         const char *text) {
    AUTO_BUF excerpt = {0};
    text_add_excerpt(&excerpt, text, style == RED ? FAILURE_BYTES : EXCERPT_BYTES);
    speaker_note(speaker, style, "%s %s: %s", mark, name, buf_text(&excerpt));
}

static void run_started(Live *live, Speaker *speaker, const json_t *event) {
    const json_t *run = jget(event, "run");
    Speaker *parent = transcript_find(live->transcript, jstr(run, "parent_trace_id"));
    if (parent)
        note_excerpt(parent, DIM, "→", speaker_label(speaker), jstr_or(run, "message", ""));
    const char *agent = jstr_or(event, "agent", "");
    if (jbool(run, "scripted") && !jget(live->scripted, agent)) {
        json_object_set_new(live->scripted, agent, json_true());
        speaker_note(speaker, YELLOW, "scripted: these replies come from a file, not from a model");
    }
}

static void run_ended(Live *live, Speaker *speaker, const json_t *event) {
    const json_t *run = jget(event, "run");
    EACH_ITEM(jget(run, "missing_tools"), missing)
        speaker_note(speaker, YELLOW, "ran without %s: %s", jstr_or(missing, "toolset", "a toolset"),
                     jstr(missing, "error") ?: jstr_or(jget(missing, "error"), "message", "unavailable"));
    if (!jstr_is(event, "trace_id", live->top)) {
        AUTO(char) outcome = describe_outcome(run);
        if (jstr_is(run, "status", "failed"))
            note_excerpt(speaker, RED, "✗", outcome, jstr_or(event, "message", ""));
        else
            speaker_note(speaker, DIM, "%s %s", jstr_is(run, "status", "completed") ? "✓" : "✗", outcome);
    }
    speaker_leave(speaker);
}

static void text_started(Live *live, Speaker *speaker, const json_t *event) {
    buf_clear(&live->last_message);
}

static void text_came(Live *live, Speaker *speaker, const json_t *event) {
    const json_t *delta = jget(event, "delta");
    buf_add(&live->last_message, jstr_or(event, "delta", ""), json_string_length(delta));
    speaker_say(speaker, jstr_or(event, "delta", ""), json_string_length(delta));
}

static void text_ended(Live *live, Speaker *speaker, const json_t *event) {
    speaker_pause(speaker);
}

static void reasoning_started(Live *live, Speaker *speaker, const json_t *event) {
    speaker_note(speaker, DIM, "thinking…");
}

/* Call ids are the model's own, so two runs may use the same one. */
static char *call_key(const json_t *event) {
    return xformat("%s/%s", jstr_or(event, "trace_id", ""), jstr_or(event, "toolCallId", ""));
}

/* The child's own lines say what was asked and answered. */
static bool is_handoff(const char *tool) {
    return text_is(tool, "transfer_to_agent") || text_is(tool, "transfer_to_agents_parallel") ||
           text_is(tool, "transfer_task") || text_is(tool, "handoff");
}

static void call_started(Live *live, Speaker *speaker, const json_t *event) {
    AUTO(char) key = call_key(event);
    json_object_set_new(live->calls, key, json_pack("{s:O*}", "name", jget(event, "toolCallName")));
}

static void call_grew(Live *live, Speaker *speaker, const json_t *event) {
    AUTO(char) key = call_key(event);
    json_t *call = jget(live->calls, key);
    const char *so_far = jstr_or(call, "arguments", "");
    if (strlen(so_far) <= EXCERPT_BYTES)
        json_object_set_new(call, "arguments", json_textf("%s%s", so_far, jstr_or(event, "delta", "")));
}

static void call_made(Live *live, Speaker *speaker, const json_t *event) {
    AUTO(char) key = call_key(event);
    const json_t *call = jget(live->calls, key);
    if (!is_handoff(jstr(call, "name")))
        note_excerpt(speaker, DIM, "→", jstr_or(call, "name", "tool"), jstr_or(call, "arguments", "{}"));
}

static void call_answered(Live *live, Speaker *speaker, const json_t *event) {
    AUTO(char) key = call_key(event);
    const char *tool = jstr_or(jget(live->calls, key), "name", "tool");
    if (jbool(event, "failed"))
        note_excerpt(speaker, RED, "✗", tool, jstr_or(event, "content", ""));
    else if (!is_handoff(tool))
        note_excerpt(speaker, DIM, "←", tool, jstr_or(event, "content", ""));
    json_object_del(live->calls, key);
}

/* A child whose agent never came back gives no end of its own. */
static void step_finished(Live *live, Speaker *speaker, const json_t *event) {
    Speaker *child = transcript_find(live->transcript, jstr(event, "child_trace_id"));
    if (child && !jstr_is(event, "status", "running"))
        speaker_leave(child);
}

static void retrying(Live *live, Speaker *speaker, const json_t *event) {
    const json_t *value = jget(event, "value");
    uint64_t delay_ms = (uint64_t)jint(value, "delay_ms");
    /* The next try may go to a fallback, and not to the model that failed. */
    speaker_note(speaker, YELLOW, "%s: %s; trying again%s%s", jstr_or(value, "model", "the model"),
                 jstr(value, "error") ?: jstr_or(jget(value, "error"), "message", "the call failed"),
                 delay_ms ? " in " : "", delay_ms ? duration_text(delay_ms).text : "");
}

static void waiting(Live *live, Speaker *speaker, const json_t *event) {
    const char *message = jstr(jget(event, "value"), "message");
    if (message)
        speaker_note(speaker, YELLOW, "waiting for %s", message);
}

static void discarded(Live *live, Speaker *speaker, const json_t *event) {
    buf_clear(&live->last_message);
    speaker_note(speaker, YELLOW, "that reply was cut off and does not count");
}

static void noticed(Live *live, Speaker *speaker, const json_t *event) {
    speaker_note(speaker, YELLOW, "%s", jstr_or(jget(event, "value"), "message", ""));
}

static void staged(Live *live, Speaker *speaker, const json_t *event) {
    const json_t *stage = jget(event, "value");
    if (jstr(stage, "summary"))
        note_excerpt(speaker, jbool(stage, "failed") ? YELLOW : DIM, "·", jstr_or(stage, "name", "stage"),
                     jstr(stage, "summary"));
}

static const Kind kinds[] = {
    {"TEXT_MESSAGE_CONTENT", text_came},
    {"TEXT_MESSAGE_START", text_started},
    {"TEXT_MESSAGE_END", text_ended},
    {"REASONING_MESSAGE_START", reasoning_started},
    {"RUN_STARTED", run_started},
    {"RUN_FINISHED", run_ended},
    {"RUN_ERROR", run_ended},
    {"TOOL_CALL_START", call_started},
    {"TOOL_CALL_ARGS", call_grew},
    {"TOOL_CALL_END", call_made},
    {"TOOL_CALL_RESULT", call_answered},
    {"STEP_FINISHED", step_finished},
    {"retry", retrying},
    {"waiting", waiting},
    {"discard", discarded},
    {"notice", noticed},
    {"stage", staged},
};

static Speaker *speaker_of(Live *live, const json_t *event) {
    const char *id = jstr_or(event, "trace_id", "");
    live->top = live->top ?: xstrdup(id);
    return transcript_find(live->transcript, id)
               ?: transcript_join(live->transcript, id, jstr_or(event, "agent", "?"),
                                  live->on_terminal && text_is(id, live->top));
}

void live_show(Live *live, const json_t *event) {
    const char *name = jstr(event, jstr_is(event, "type", "CUSTOM") ? "name" : "type");
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (text_is(kinds[i].name, name))
            kinds[i].show(live, speaker_of(live, event), event);
}
