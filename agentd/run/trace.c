#include "agentd/run/trace.h"

#include "agentd/run/events.h"

typedef struct Node {
    struct Node *parent;
    json_t *object;
    Usage usage;
    int64_t started_ms;
} Node;

static void add_node(Map *nodes, Node *parent, json_t *object, int64_t started_ms) {
    Node *node = xalloc(sizeof *node);
    *node = (Node){.parent = parent, .object = object, .started_ms = started_ms};
    jset(object, "children", json_array());
    if (parent)
        json_array_append_new(jget(parent->object, "children"), object);
    map_put(nodes, jstr(object, "trace_id"), node);
}

/* A child that could not be reached has no events of its own, yet belongs in the picture. */
static json_t *unheard_run(const json_t *step, const json_t *root) {
    return json_pack("{s:s, s:s, s:O, s:n, s:O, s:O, s:O, s:o, s:n, s:[], s:s, s:i}", "status", "running",
                     "result", "", "agent", jget(step, "stepName"), "thread_id", "trace_id",
                     jget(step, "child_trace_id"), "parent_trace_id", jget(step, "trace_id"), "root_trace_id",
                     jget(root, "root_trace_id"), "usage", usage_to_json(&(Usage){0}), "error", "questions",
                     "started_at", time_text(jint(step, "timestamp")).text, "duration_ms", 0);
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
    if (jstr_is(event, "type", "STEP_STARTED"))
        add_node(nodes, node, unheard_run(event, root), jint(event, "timestamp"));
    else if (jstr_is(event, "type", "STEP_FINISHED"))
        take_step_end(map_get(nodes, jstr(event, "child_trace_id")), event);
    else if (jget(event, "run") && node->parent)
        json_object_update(node->object, jget(event, "run"));
    else if (jstr_is(event, "name", "usage"))
        for (; node; node = node->parent)
            usage_add(&node->usage, jget(event, "value"));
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

json_t *trace_of_run(const RunState *state) {
    Map nodes = {0};
    json_t *root = run_object(state);
    add_node(&nodes, NULL, root, 0);
    EACH_ITEM(state->records, record) {
        AUTO(json_t) events = jget(record, "child") ? events_of_record(state, record_index) : NULL;
        EACH_ITEM(events, event)
            take_event(&nodes, root, event);
    }
    bring_up_to_date(&nodes, state);
    EACH_ENTRY(Node, &nodes, node)
        free(node);
    map_clear(&nodes);
    return root;
}
