#include "agentd/run/trace.h"

#include "agentd/run/events.h"
#include "agentd/run/spans.h"
#include "lib/base/redact.h"

enum { SHOWN_TEXT_BYTES = 2048 };

typedef struct Node {
    struct Node *parent;
    json_t *object;
    Usage usage;
    Spans spans;
    int64_t started_ms;
} Node;

static void add_node(Map *nodes, Node *parent, json_t *object, int64_t started_ms) {
    Node *node = xalloc(sizeof *node);
    *node = (Node){.parent = parent, .object = object, .started_ms = started_ms};
    jset(object, "children", json_array());
    if (parent) {
        jset(object, "after_spans", json_integer((json_int_t)json_array_size(parent->spans.list)));
        json_array_append_new(jget(parent->object, "children"), object);
    }
    map_put(nodes, jstr(object, "trace_id"), node);
}

/* A child that could not be reached has no events of its own, yet belongs in the picture. */
static json_t *unheard_run(const json_t *step, const json_t *root) {
    return json_pack("{s:s, s:s, s:O, s:n, s:O, s:O, s:O, s:o, s:n, s:[], s:s, s:i, s:O*}", "status",
                     "running", "result", "", "agent", jget(step, "stepName"), "thread_id", "trace_id",
                     jget(step, "child_trace_id"), "parent_trace_id", jget(step, "trace_id"), "root_trace_id",
                     jget(root, "root_trace_id"), "usage", usage_to_json(&(Usage){0}), "error", "questions",
                     "started_at", time_text(jint(step, "timestamp")).text, "duration_ms", 0,
                     "parent_span_id", jget(step, "toolCallId"));
}

static void take_step_end(Node *child, const json_t *event) {
    if (!child || !jstr_is(child->object, "status", "running"))
        return;
    jset(child->object, "status", json_incref(jget(event, "status")));
    jset(child->object, "error",
         json_pack("{s:s, s:s}", "code", "unreachable", "message", "it was never heard from"));
}

static void take_event(Map *nodes, const json_t *root, const json_t *event) {
    Node *node = map_get(nodes, jstr(event, "trace_id"));
    if (!node)
        return;
    spans_take(&node->spans, event);
    if (jstr_is(event, "type", "RUN_STARTED"))
        node->started_ms = jint(event, "timestamp");
    if (jstr_is(event, "type", "STEP_STARTED") && !map_get(nodes, jstr(event, "child_trace_id")))
        add_node(nodes, node, unheard_run(event, root), jint(event, "timestamp"));
    else if (jstr_is(event, "type", "STEP_FINISHED"))
        take_step_end(map_get(nodes, jstr(event, "child_trace_id")), event);
    else if (jget(event, "run") && node->parent)
        json_object_update(node->object, jget(event, "run"));
    else if (jstr_is(event, "name", "usage"))
        for (; node; node = node->parent) {
            AUTO(ModelUsage) call = model_usage_from_json(jget(event, "value"));
            usage_add(&node->usage, call);
        }
}

/* The objects of runs that did not end by themselves date from their start. */
static void bring_up_to_date(Map *nodes, const RunState *state) {
    EACH_ENTRY(Node, nodes, node) {
        if (node->parent)
            jset(node->object, "usage", usage_to_json(&node->usage));
        if (node->parent && jstr_is(node->object, "status", "running")) {
            jset(node->object, "duration_ms", json_integer(clock_unix_ms() - node->started_ms));
            jset(node->object, "questions", json_array());
        }
    }
    EACH_MEMBER(state->questions, id, question)
        for (Node *node = map_get(nodes, jstr(question, "trace_id")); node && node->parent;
             node = node->parent) {
            json_array_append(jget(node->object, "questions"), question);
            jset(node->object, "status", json_string("waiting"));
        }
}

static void cut_texts(json_t *object) {
    static const char *const keys[] = {"text", "reasoning", "arguments", "result", "error"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *text = jstr(object, keys[i]);
        size_t length = json_string_length(jget(object, keys[i]));
        if (length <= SHOWN_TEXT_BYTES)
            continue;
        jset(object, keys[i], json_textn(text, text_cut(text, length, SHOWN_TEXT_BYTES)));
        jset(object, "truncated", json_true());
    }
}

/* From when it was last heard, nothing is known of a run whose agent is lost. */
static json_t *gap_of(const Node *node, const TraceOptions *options, int64_t origin_ms) {
    const json_t *run = node->object, *error = jget(run, "error");
    bool is_unfinished = jstr_is(run, "status", "running") || jstr_is(run, "status", "waiting");
    json_t *why = is_unfinished && json_array_has(options->down, jstr(run, "agent"))
                      ? json_textf("%s is down; the run goes on when it is back", jstr(run, "agent"))
                  : jstr_is(error, "code", "unreachable") && node->parent
                      ? json_incref(jget(error, "message"))
                      : NULL;
    int64_t since_ms = node->spans.last_at ?: node->started_ms;
    return why ? json_pack("{s:I, s:o}", "start_ms", (json_int_t)MAX(since_ms - origin_ms, 0), "message", why)
               : NULL;
}

static void add_times_and_spans(Node *node, const TraceOptions *options, int64_t origin_ms) {
    json_t *gap = gap_of(node, options, origin_ms);
    if (gap)
        node->spans.asking_since = 0;
    json_t *spans = spans_finish(&node->spans, jstr(node->object, "trace_id"), clock_unix_ms());
    EACH_ITEM(spans, span) {
        jset(span, "started_at", json_string_nocheck(time_text(jint(span, "at")).text));
        jset(span, "start_ms", json_integer(MAX(jint(span, "at") - origin_ms, 0)));
        json_object_del(span, "at");
        if (!options->whole)
            cut_texts(span);
    }
    jset(node->object, "start_ms", json_integer(MAX(node->started_ms - origin_ms, 0)));
    jset(node->object, "spans", spans);
    jset(node->object, "gap", gap);
}

json_t *trace_of_run(const RunState *state, const TraceOptions *options) {
    Map nodes = {0};
    json_t *root = run_object(state);
    int64_t origin_ms = jint(state->accepted, "at");
    jset(root, "input", redact_json(jget(state->accepted, "message")));
    add_node(&nodes, NULL, root, origin_ms);
    EACH_ITEM(state->records, record) {
        AUTO(json_t) events = events_of_record(state, record_index);
        EACH_ITEM(events, event)
            take_event(&nodes, root, event);
    }
    bring_up_to_date(&nodes, state);
    EACH_ENTRY(Node, &nodes, node) {
        add_times_and_spans(node, options, origin_ms);
        free(node);
    }
    map_clear(&nodes);
    return root;
}

json_t *trace_agents_at_work(const RunState *state) {
    json_t *agents = json_object();
    const Child *child;
    TAILQ_FOREACH(child, &state->children, link) {
        if (!child->ended)
            jset(agents, child->agent, json_true());
        EACH_MEMBER(child->open, key, event)
            if (jstr(event, "stepName"))
                jset(agents, jstr(event, "stepName"), json_true());
    }
    return agents;
}
