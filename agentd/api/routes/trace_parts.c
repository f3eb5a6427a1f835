/* Each agent lists its runs in the tree. Those that no other listed run shows become the top's children, and
 * each one's trace is passed on as it arrives. */
#include "agentd/api/routes/trace_parts.h"

#include "agentd/api/routes/trace.h"
#include "agentd/run/registry.h"
#include "agentd/run/trace.h"
#include "agentd/run/trace_outline.h"
#include "agentd/store/run_reads.h"
#include "lib/base/sequence.h"
#include "lib/net/url.h"
#include "lib/spec/peer.h"

enum { LIST_TIMEOUT_MS = 30000, PART_SILENCE_MS = 60000 };

/* An agent's list */

typedef struct {
    Sequence sequence;
    Request *request;
    json_t *numbers, *parts;
    size_t next; /* among the numbers */
    char *trace_id;
    Run *run;
    TraceOutline outline;
} Listing;

static void listing_clear(void *self) {
    Listing *listing = self;
    json_decref(listing->numbers);
    json_decref(listing->parts);
    free(listing->trace_id);
    run_release(listing->run);
    trace_outline_clear(&listing->outline);
}

static Op *read_numbers(void *self) {
    Listing *listing = self;
    Request *request = listing->request;
    return listing->numbers
               ? NULL
               : store_below_start(request->agent->store, request_trace_id(request).text, NEXT(self));
}

static void note_trace_id(const RunSummary *summary, void *self) {
    AUTO(Record) accepted = record_from_json(summary->accepted);
    ((Listing *)self)->trace_id = record_starts_run(accepted) ? xstrdup(accepted->start.trace_id) : NULL;
}

static Op *read_next_summary(void *self) {
    Listing *listing = self;
    listing->numbers = listing->numbers ?: MOVE(listing->sequence.last);
    const json_t *number = json_array_get(listing->numbers, listing->next++);
    if (!number)
        return sequence_end(self, NULL, MOVE(listing->parts));
    return store_summary_start(listing->request->agent->store,
                               &(RunLookup){.number = json_integer_value(number)}, note_trace_id, NEXT(self));
}

static Op *find_run(void *self) {
    Listing *listing = self;
    AUTO(char) trace_id = MOVE(listing->trace_id);
    return trace_id ? registry_find_start(listing->request->agent, trace_id, &listing->run, NEXT(self))
                    : NULL;
}

static Op *read_outline(void *self) {
    Listing *listing = self;
    Run *run = listing->run;
    if (!run || !caller_may_see_run(&listing->request->caller, run->state.start, run->agent->name))
        return NULL;
    return trace_outline_start(run, run->state.record_count, &listing->outline, NEXT(self));
}

static json_t *describe_part(const RunState *state, const TraceOutline *outline) {
    json_t *below = json_array();
    EACH_ENTRY(TraceNode, &outline->nodes, node)
        if (node->parent)
            json_array_append_new(below, json_text(node->trace_id));
    AUTO(json_t) object = run_object(state);
    RunScope top = state_scope(state);
    return json_pack("{s:s, s:s, s:I, s:O, s:O, s:O, s:o, s:{s:s, s:s?, s:s?}}", "agent", state->agent,
                     "trace_id", state_trace_id(state), "at", (json_int_t)state->started_ms, "duration_ms",
                     jget(object, "duration_ms"), "usage", jget(object, "usage"), "questions",
                     jget(object, "questions"), "below", below, //
                     "top", "agent", top.agent, "caller", top.caller, "thread_id", top.thread_id);
}

static Op *add_part(void *self) {
    Listing *listing = self;
    if (listing->outline.top)
        json_array_append_new(listing->parts, describe_part(&listing->run->state, &listing->outline));
    trace_outline_clear(&listing->outline);
    run_release(MOVE(listing->run));
    return sequence_repeat(self, NULL);
}

Op *trace_parts_list_start(Request *request, Then then) {
    static Step *const steps[] = {read_numbers, read_next_summary, find_run, read_outline, add_part, NULL};
    Listing *listing = sequence_new(sizeof *listing, listing_clear, then);
    listing->request = request;
    listing->parts = json_array();
    return sequence_run(listing, steps);
}

/* A part from another agent */

static Op *get_start(const Request *request, const char *agent, HttpRequest get, Then then) {
    const Peer *peer = MAP_FIND(request_spec(request)->agents, agent);
    if (!peer)
        return op_return(error_new(ERR_UNAVAILABLE, "%s has left the swarm", agent), NULL, then);
    AUTO(json_t) headers = caller_forward_headers(&request->caller);
    get.headers = headers;
    AUTO(char) url = peer_prepare_request(peer, &get);
    return http_json_start(&get, then);
}

typedef struct {
    Op op;
    TextSink *sink;
    Op *transfer, *drain;
} Copying;

static void drained(Error *err, json_t *nothing, void *user) {
    Copying *copying = user;
    copying->drain = NULL;
    if (err)
        op_finish(&copying->op, err, NULL);
    else if (!op_stopped(&copying->op))
        http_pause(copying->transfer, false);
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    Copying *copying = user;
    TextSink *sink = copying->sink;
    buf_add(&sink->text, data, length);
    if (text_sink_is_full(sink) && !copying->drain) {
        http_pause(copying->transfer, true);
        copying->drain = sink->drain_start(sink, THEN(copying, drained));
    }
    return NULL;
}

static Op *copy_part_start(const Request *request, const json_t *part, TextSink *sink, Then then) {
    static const OpType type = {.size = sizeof(Copying)};
    static const char *const passed_on[] = {"whole", "previews", "span"};
    Copying *copying = op_new(&type, then);
    copying->sink = sink;
    AUTO_BUF path = {0};
    buf_printf(&path, "/traces/%s?part=true", jstr(part, "trace_id"));
    for (size_t i = 0; i < COUNT(passed_on); i++) {
        AUTO(char) value = url_escape(request_query(request, passed_on[i]) ?: "");
        buf_printf(&path, "&%s=%s", passed_on[i], value);
    }
    HttpRequest get = {.url = path.data, .idle_ms = PART_SILENCE_MS, .on_data = data_arrived};
    copying->transfer = get_start(request, jstr(part, "agent"), get, THEN(copying, op_forward));
    return &copying->op;
}

/* The tree */

typedef struct {
    Sequence sequence;
    Request *request;
    TextSink *sink;
    const char *span_id;     /* NULL unless only that is wanted */
    LIST_OF(json_t *) parts; /* the top's children, earliest first */
    size_t next;
    Run *run; /* of a part on this agent */
} Joining;

static void joining_clear(void *self) {
    Joining *joining = self;
    EACH_OF(joining->parts, part)
        json_decref(*part);
    free(joining->parts.items);
    run_release(joining->run);
}

static Op *find_part(void *self) {
    Joining *joining = self;
    Agent *agent = joining->request->agent;
    const json_t *part = joining->parts.items[joining->next];
    if (!agent || !jstr_is(part, "agent", agent->name))
        return NULL;
    return registry_find_start(agent, jstr(part, "trace_id"), &joining->run, NEXT(self));
}

static Op *write_part(void *self) {
    Joining *joining = self;
    if (joining->next && !joining->span_id)
        buf_puts(&joining->sink->text, ",");
    if (joining->run)
        return trace_for_request_start(joining->request, joining->run, true, joining->sink,
                                       NEXT_ANYWAY(self));
    return copy_part_start(joining->request, joining->parts.items[joining->next], joining->sink,
                           NEXT_ANYWAY(self));
}

static Op *end_part(void *self) {
    Joining *joining = self;
    Error *err = MOVE(joining->sequence.failure);
    run_release(MOVE(joining->run));
    bool goes_on = joining->span_id ? error_is(err, ERR_NOT_FOUND) : !err;
    if (goes_on && ++joining->next < joining->parts.count) {
        error_free(err);
        return sequence_repeat(self, NULL);
    }
    if (!joining->span_id)
        buf_puts(&joining->sink->text, "]}");
    return sequence_end(self, err, NULL);
}

/* Its own record cannot be read, and "running" is the one status that claims no outcome. */
static json_t *unreachable_top(const char *trace_id, const json_t *known) {
    AUTO(json_t) message = json_string("");
    Record accepted = {.type = RECORD_ACCEPTED,
                       .start = {.trace_id = trace_id, .message = message},
                       .at_ms = id_time_ms(trace_id)};
    json_t *top = run_object_from(jstr(known, "agent"), &accepted, NULL);
    json_object_update(top, (json_t *)known);
    json_t *why =
        json_textf("%s is down, so its own steps and its outcome are not known", jstr(known, "agent"));
    json_object_update_new(top, json_pack("{s:i, s:[], s:{s:i, s:o}}", "start_ms", 0, "spans", //
                                          "gap", "start_ms", 0, "message", why));
    return top;
}

static void write_top(const Joining *joining) {
    Id trace_id = request_trace_id(joining->request);
    AUTO(json_t) top = unreachable_top(trace_id.text, jget(joining->parts.items[0], "top"));
    Usage usage = {.cost_unknown = true};
    int64_t duration_ms = 0;
    EACH_OF(joining->parts, part) {
        json_array_extend(jget(top, "questions"), jget(*part, "questions"));
        usage_add_json(&usage, jget(*part, "usage"));
        int64_t start_ms = MAX(jint(*part, "at") - id_time_ms(trace_id.text), 0);
        duration_ms = MAX(duration_ms, start_ms + jint(*part, "duration_ms"));
    }
    jset(top, "usage", usage_to_json(&usage));
    jset(top, "duration_ms", json_integer(duration_ms));
    trace_open_object(&joining->sink->text, top);
    buf_puts(&joining->sink->text, ",\"children\":[");
}

static int earliest_first(const void *a, const void *b) {
    int64_t lead = jint(*(json_t *const *)a, "at") - jint(*(json_t *const *)b, "at");
    return (lead > 0) - (lead < 0);
}

static void choose_parts(Joining *joining, const json_t *lists) {
    AUTO(json_t) shown = json_object();
    EACH_ITEM(lists, list)
        EACH_ITEM(list, part)
            EACH_ITEM(jget(part, "below"), id)
                jset(shown, json_string_value(id), json_true());
    EACH_ITEM(lists, list)
        EACH_ITEM(list, part)
            if (id_is_valid(jstr_or(part, "trace_id", "")) && !jget(shown, jstr(part, "trace_id")))
                *LIST_ADD(joining->parts) = json_incref(part);
    if (joining->parts.count)
        qsort(joining->parts.items, joining->parts.count, sizeof(json_t *), earliest_first);
}

static void lists_arrived(Error *err, json_t *lists, void *user) {
    static Step *const steps[] = {find_part, write_part, end_part, NULL};
    Joining *joining = user;
    choose_parts(joining, lists);
    json_decref(lists);
    if (!err && !joining->parts.count)
        err = error_new(ERR_NOT_FOUND, "no agent has a part of it");
    if (err || op_stopped(&joining->sequence.op)) {
        sequence_end(joining, err, NULL);
        return;
    }
    if (!joining->span_id)
        write_top(joining);
    sequence_run(joining, steps);
}

Op *trace_parts_write_start(Request *request, const json_t *others, TextSink *sink, Then then) {
    Joining *joining = sequence_new(sizeof *joining, joining_clear, then);
    joining->request = request;
    joining->sink = sink;
    joining->span_id = request_query(request, "span");
    Op *all = op_all(false, (Then){&joining->sequence.op, lists_arrived, joining});
    if (request->agent)
        trace_parts_list_start(request, op_all_slot(all));
    AUTO(char) path = xformat("/traces/%s?parts=true", request_trace_id(request).text);
    EACH_ITEM(others, name)
        get_start(request, json_string_value(name), (HttpRequest){.url = path, .timeout_ms = LIST_TIMEOUT_MS},
                  op_all_slot(all));
    return &joining->sequence.op;
}
