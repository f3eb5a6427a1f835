/* A child enters the tree with the step that starts it. Events of a run that no step started are ignored. */
#include "agentd/run/trace_outline.h"

#include "agentd/run/events.h"

enum { KEPT_RUN_BYTES = 32 * KIB };

typedef struct {
    Op op;
    const RunState *state;
    TraceOutline *outline;
    const Record *record; /* the one being visited */
} Reading;

static TraceNode *add_node(TraceOutline *outline, TraceNode *parent, const char *trace_id, const char *agent,
                           int64_t at_ms) {
    TraceNode *node = xalloc(sizeof *node);
    *node = (TraceNode){.parent = parent,
                        .trace_id = xstrdup(trace_id),
                        .agent = xstrdup(agent),
                        .started_ms = at_ms,
                        .last_heard_ms = at_ms,
                        .step_started_ms = at_ms};
    TAILQ_INIT(&node->children);
    if (parent)
        TAILQ_INSERT_TAIL(&parent->children, node, sibling);
    map_put(&outline->nodes, trace_id, node);
    return node;
}

static void note_record(const TraceNode *node, RecordIndexes *list, uint32_t index) {
    if (node->parent && (!list->count || list->items[list->count - 1] != index))
        *LIST_ADD(*list) = index;
}

void trace_outline_add_to_spans(const TraceOutline *outline, const TraceNode *node, SpanList *spans,
                                const Event *event, const Record *record) {
    span_list_add_event(spans, event, record);
    TraceNode *child =
        event->type == EVENT_STEP_STARTED ? map_get(&outline->nodes, event->step.trace_id) : NULL;
    if (child && child->parent == node)
        child->after_spans = spans->taken + spans->spans.count;
}

void trace_outline_drop_kept(TraceOutline *outline, TraceNode *node) {
    KeptRun *kept = MOVE(node->kept);
    if (!kept)
        return;
    outline->room += kept->bytes;
    span_list_clear(&kept->spans);
    free(kept->object);
    event_text_clear(&kept->result);
    free(kept);
}

static void keep_event(TraceOutline *outline, TraceNode *node, const Event *event, const Record *record) {
    if (node->records.count == 1 && !node->kept && event->type == EVENT_RUN_STARTED) {
        node->kept = xalloc(sizeof *node->kept);
        node->kept->spans.trace_id = node->trace_id;
    }
    KeptRun *kept = node->kept;
    if (!kept)
        return;
    trace_outline_add_to_spans(outline, node, &kept->spans, event, record);
    if (event->type == EVENT_RUN_FINISHED || event->type == EVENT_RUN_ERROR) {
        AUTO(char) object = json_compact(event->run.object.json);
        text_set(&kept->object, object); /* a copy has no spare capacity */
        event_text_clear(&kept->result);
        kept->result = event_text_of(event, record);
    }
    size_t bytes = sizeof *kept + span_list_bytes(&kept->spans) + strlen(kept->object ?: "") +
                   json_string_length(kept->result.value);
    if (bytes > MIN(KEPT_RUN_BYTES, outline->room + kept->bytes)) {
        trace_outline_drop_kept(outline, node);
        return;
    }
    outline->room = outline->room + kept->bytes - bytes;
    kept->bytes = bytes;
}

static void add_event(const Event *event, void *user) {
    Reading *reading = user;
    TraceOutline *outline = reading->outline;
    TraceNode *node = map_get(&outline->nodes, event->trace_id), *child;
    if (!node)
        return;
    uint32_t index = (uint32_t)reading->record->index;
    note_record(node, &node->records, index);
    /* A parent may write a lost child's RUN_ERROR long after it was last heard. */
    if (event->type != EVENT_RUN_ERROR)
        node->last_heard_ms = event->at_ms;
    switch (event->type) {
    case EVENT_RUN_STARTED ... EVENT_RUN_ERROR:
        if (event->type == EVENT_RUN_STARTED)
            node->started_ms = event->at_ms;
        note_record(node, &node->object_records, index);
        break;
    case EVENT_STEP_STARTED:
        if (!map_get(&outline->nodes, event->step.trace_id))
            add_node(outline, node, event->step.trace_id, event->step.agent, event->at_ms)->call_id =
                xstrdup(event->step.call_id);
        break;
    case EVENT_STEP_FINISHED:
        if ((child = map_get(&outline->nodes, event->step.trace_id)) && child->step_status == RUN_RUNNING)
            child->step_status = event->step.status;
        break;
    case EVENT_USAGE:
        for (TraceNode *above = node; above; above = above->parent)
            usage_add(&above->usage, &event->usage.call);
        break;
    default:
        break;
    }
    keep_event(outline, node, event, reading->record);
}

static bool add_record(const Record *record, void *user) {
    Reading *reading = user;
    reading->record = record;
    events_visit(reading->state, record, add_event, reading);
    return true;
}

Op *trace_outline_start(Run *run, size_t end, TraceOutline *outline, Then then) {
    static const OpType type = {.size = sizeof(Reading)};
    Reading *reading = op_new(&type, then);
    reading->state = &run->state;
    reading->outline = outline;
    outline->top = add_node(outline, NULL, run->trace_id, run->state.agent, run->state.started_ms);
    RecordQuery query = {.end = end,
                         .types = RECORD_BIT(RECORD_CHILD_STARTED) | RECORD_BIT(RECORD_CHILD_EVENT) |
                                  RECORD_BIT(RECORD_CHILD_ENDED)};
    run_walk_start(run, &query, add_record, THEN(reading, op_forward));
    return &reading->op;
}

void trace_outline_clear(TraceOutline *outline) {
    EACH_ENTRY(TraceNode, &outline->nodes, node) {
        trace_outline_drop_kept(outline, node);
        free(node->trace_id);
        free(node->agent);
        free(node->call_id);
        free(node->records.items);
        free(node->object_records.items);
        free(node);
    }
    map_clear(&outline->nodes);
    outline->top = NULL;
}
