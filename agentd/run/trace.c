/* A trace is built from one run's records alone, as they hold the events of every run below it. No other
 * agent is asked, so a trace can be read while one is down. A child enters the tree with the step that starts
 * it, and its own events then fill in its object. Events of a run that no step started are ignored. */
#include "agentd/run/trace.h"

#include "agentd/run/events.h"
#include "agentd/run/spans.h"
#include "lib/base/redact.h"

enum { SHOWN_TEXT_BYTES = 2048 };

/* One run of the tree. */
typedef struct Node {
    struct Node *parent;
    json_t *object, *children; /* the root's object holds them all */
    Usage usage;               /* of it and the runs below */
    json_t *questions;         /* the open ones at or below a child, or NULL */
    SpanList spans;
    int64_t started_ms;
} Node;

typedef struct {
    const RunState *state;
    const TraceOptions *options;
    Map nodes; /* by trace id */
} Trace;

static void add_node(Trace *trace, Node *parent, const char *trace_id, json_t *object, int64_t started_ms) {
    Node *node = xalloc(sizeof *node);
    *node = (Node){.parent = parent, .object = object, .children = json_array(), .started_ms = started_ms};
    if (parent) {
        jset(object, "after_spans", json_integer((json_int_t)parent->spans.spans.count));
        json_array_append_new(parent->children, object);
    }
    map_put(&trace->nodes, trace_id, node);
}

/* A child that could not be reached has no events of its own, yet belongs in the tree. */
static json_t *placeholder_object(const Trace *trace, const Event *step) {
    return json_pack("{s:s, s:s, s:s, s:n, s:s, s:s, s:s, s:o, s:n, s:[], s:s, s:i, s:s*}", "status",
                     "running", "result", "", "agent", step->step.agent, "thread_id", "trace_id",
                     step->step.trace_id, "parent_trace_id", step->trace_id, "root_trace_id",
                     state_root_trace_id(trace->state), "usage", usage_to_json(&(Usage){0}), "error",
                     "questions", "started_at", time_text(step->at_ms).text, "duration_ms", 0,
                     "parent_span_id", step->step.call_id);
}

static bool is_running(const Node *node) {
    return run_view_from_json(node->object).status == RUN_RUNNING;
}

static void set_status(const Node *node, RunStatus status) {
    jset(node->object, "status", json_string_nocheck(run_status_name(status)));
}

static void end_step(const Node *child, RunStatus status) {
    if (!child || !is_running(child))
        return;
    set_status(child, status);
    jset(child->object, "error",
         json_pack("{s:s, s:s}", "code", "unreachable", "message", "it was never heard from"));
}

static void add_event(const Event *event, void *user) {
    Trace *trace = user;
    Node *node = map_get(&trace->nodes, event->trace_id);
    if (!node)
        return;
    span_list_add_event(&node->spans, event);
    switch (event->type) {
    case EVENT_RUN_STARTED ... EVENT_RUN_ERROR:
        if (event->type == EVENT_RUN_STARTED)
            node->started_ms = event->at_ms;
        if (node->parent)
            json_object_update(node->object, (json_t *)event->run.object.json);
        break;
    case EVENT_STEP_STARTED:
        if (!map_get(&trace->nodes, event->step.trace_id))
            add_node(trace, node, event->step.trace_id, placeholder_object(trace, event), event->at_ms);
        break;
    case EVENT_STEP_FINISHED:
        end_step(map_get(&trace->nodes, event->step.trace_id), event->step.status);
        break;
    case EVENT_USAGE:
        for (; node; node = node->parent)
            usage_add(&node->usage, &event->usage.call);
        break;
    default:
        break;
    }
}

/* An open question is listed by the run that asked it, and by each run above. */
static void add_question(const Trace *trace, const Question *question) {
    for (Node *node = map_get(&trace->nodes, question->trace_id); node && node->parent; node = node->parent) {
        node->questions = node->questions ?: json_array();
        json_array_append_new(node->questions, json_share(question->json));
    }
}

/* The object of a child that has not ended dates from its start. */
static void update_child(const Trace *trace, const Node *child) {
    jset(child->object, "usage", usage_to_json(&child->usage));
    if (is_running(child))
        jset(child->object, "duration_ms", json_integer(clock_unix_ms() - child->started_ms));
    if (child->questions)
        set_status(child, RUN_WAITING);
    jset(child->object, "questions", child->questions ?: json_array());
}

static json_t *offset_of(const Trace *trace, int64_t at_ms) {
    return json_integer(MAX(at_ms - trace->state->started_ms, 0));
}

/* Why nothing is known of a run since it was last heard, or NULL. */
static json_t *gap_reason(const Trace *trace, const Node *node) {
    RunView run = run_view_from_json(node->object);
    bool is_unfinished = run.status == RUN_RUNNING || run.status == RUN_WAITING;
    if (is_unfinished && json_array_has(trace->options->down, run.agent))
        return json_textf("%s is down; the run goes on when it is back", run.agent);
    bool is_lost = node->parent && text_is(run.error_code, "unreachable") && run.error_message;
    return is_lost ? json_text(run.error_message) : NULL;
}

static void put_text(const Trace *trace, json_t *object, const char *key, const json_t *text) {
    const char *bytes = json_string_value(text);
    size_t length = json_string_length(text);
    if (trace->options->whole || length <= SHOWN_TEXT_BYTES) {
        jset(object, key, json_share(text));
        return;
    }
    jset(object, key, json_textn(bytes, text_cut(bytes, length, SHOWN_TEXT_BYTES)));
    jset(object, "truncated", json_true());
}

static json_t *span_to_json(const Trace *trace, const RunSpan *span) {
    json_t *json = json_pack(
        "{s:s, s:s, s:s, s:s, s:s, s:o, s:I}", "id", span->id, "kind", span_kind_name(span->kind), "name",
        span->name, "status", run_status_name(span->status), "started_at", time_text(span->at_ms).text,
        "start_ms", offset_of(trace, span->at_ms), "duration_ms", (json_int_t)span->duration_ms);
    put_text(trace, json, "error", span->error);
    put_text(trace, json, "reasoning", span->reasoning);
    put_text(trace, json, "text", span->text);
    put_text(trace, json, "arguments", span->arguments);
    put_text(trace, json, "result", span->result);
    jset(json, "usage", span->has_usage ? usage_to_json(&span->usage) : NULL);
    jset(json, "purpose", json_text(span->purpose));
    jset(json, "delay_ms", span->kind == SPAN_RETRY ? json_integer(span->delay_ms) : NULL);
    jset(json, "by", json_text(span->by));
    return json;
}

static void finish_node(const Trace *trace, Node *node, const char *trace_id) {
    if (node->parent)
        update_child(trace, node);
    json_t *reason = gap_reason(trace, node), *spans = json_array();
    if (reason) {
        int64_t since_ms = node->spans.last_event_ms ?: node->started_ms;
        jset(node->object, "gap",
             json_pack("{s:o, s:o}", "start_ms", offset_of(trace, since_ms), "message", reason));
        node->spans.calling_since_ms = 0;
    }
    span_list_finish(&node->spans, trace_id, clock_unix_ms());
    EACH_OF(node->spans.spans, span)
        json_array_append_new(spans, span_to_json(trace, span));
    span_list_clear(&node->spans);
    jset(node->object, "children", node->children);
    jset(node->object, "start_ms", offset_of(trace, node->started_ms));
    jset(node->object, "spans", spans);
}

json_t *trace_of_run(const Run *run, const TraceOptions *options) {
    const RunState *state = &run->state;
    Trace trace = {.state = state, .options = options};
    json_t *root = run_object(state);
    jset(root, "input", redact_json(state->start->message));
    add_node(&trace, NULL, state_trace_id(state), root, state->started_ms);
    EACH_RECORD(&run->records, record)
        events_visit(state, record, add_event, &trace);
    EACH_ENTRY(Question, &state->open_questions, question)
        add_question(&trace, question);
    EACH_MEMBER(trace.nodes.table, trace_id, entry)
        finish_node(&trace, map_pointer(entry), trace_id);
    EACH_ENTRY(Node, &trace.nodes, node)
        free(node);
    map_clear(&trace.nodes);
    return root;
}

json_t *trace_agents_at_work(const RunState *state) {
    json_t *agents = json_object();
    const Child *child;
    TAILQ_FOREACH(child, &state->children, link) {
        if (!child->has_ended)
            jset(agents, child->agent, json_true());
        EACH_MEMBER(child->open, key, json) {
            Event event = event_from_json(json);
            if (event.type == EVENT_STEP_STARTED)
                jset(agents, event.step.agent, json_true());
        }
    }
    return agents;
}
