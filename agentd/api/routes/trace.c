/* GET /traces/{trace_id} */
#include "agentd/api/routes/trace.h"

#include "agentd/api/routes/trace_parts.h"
#include "agentd/api/run_reply.h"
#include "agentd/api/streamed_reply.h"
#include "agentd/run/trace.h"
#include "lib/base/sequence.h"
#include "lib/spec/peer.h"

enum { PROBE_TIMEOUT_MS = 2000 };

typedef struct {
    Op op;
    json_t *down, *name;
} Probe;

static void probed(Error *err, json_t *response, void *user) {
    Probe *probe = user;
    if (err)
        json_array_append(probe->down, probe->name);
    error_free(err);
    json_decref(response);
    op_finish(&probe->op, NULL, json_null());
}

static void probe_clear(void *self) {
    json_decref(((Probe *)self)->name);
}

/* Adds the agent to `down` if it does not answer. Only the front door knows the address of every agent. */
static void probe_start(const Spec *spec, const char *name, json_t *down, Op *all) {
    static const OpType type = {.size = sizeof(Probe), .clear = probe_clear};
    const Peer *agent = spec->agents.items ? MAP_FIND(spec->agents, name) : MAP_FIND(spec->peers, name);
    if (!agent || !agent->token)
        return;
    Probe *probe = op_new(&type, op_all_slot(all));
    probe->down = down;
    probe->name = json_text(name);
    HttpRequest request = {.url = "/health", .timeout_ms = PROBE_TIMEOUT_MS};
    AUTO(char) url = peer_prepare_request(agent, &request);
    http_start(&request, THEN(probe, probed));
}

typedef struct {
    Sequence sequence;
    const Request *request;
    Run *run;
    TextSink *sink;
    TraceOptions options;
    json_t *down;
} Tracing;

static void tracing_clear(void *self) {
    json_decref(((Tracing *)self)->down);
}

static Op *probe_agents(void *self) {
    Tracing *tracing = self;
    Op *all = op_all(false, NEXT(self));
    AUTO(json_t) at_work = trace_agents_at_work(&tracing->run->state);
    EACH_MEMBER(at_work, name, yes)
        probe_start(request_spec(tracing->request), name, tracing->down, all);
    return all;
}

static Op *write_trace(void *self) {
    Tracing *tracing = self;
    return trace_write_start(tracing->run, &tracing->options, tracing->sink, NEXT(self));
}

static TraceTexts texts_wanted(const Request *request) {
    if (request_query_flag(request, "whole") || request_query(request, "span"))
        return TRACE_TEXTS_WHOLE;
    return request_query_flag(request, "previews") ? TRACE_TEXTS_PREVIEWS : TRACE_TEXTS_CUT;
}

Op *trace_for_request_start(const Request *request, Run *run, bool is_part, TextSink *sink, Then then) {
    static Step *const steps[] = {probe_agents, write_trace, NULL};
    Tracing *tracing = sequence_new(sizeof *tracing, tracing_clear, then);
    tracing->request = request;
    tracing->run = run;
    tracing->sink = sink;
    tracing->down = json_array();
    tracing->options = (TraceOptions){.down = tracing->down,
                                      .texts = texts_wanted(request),
                                      .span_id = request_query(request, "span"),
                                      .is_part = is_part};
    return sequence_run(tracing, steps);
}

static Op *reply_with_trace(Request *request, Run *run, Then then) {
    ReplyWriter writer;
    Op *reply = streamed_reply_start(request, &writer, then);
    trace_for_request_start(request, run, request_query_flag(request, "part"), writer.sink, writer.then);
    return reply;
}

static Op *trace_start(Request *request, Then then) {
    if (request_query_flag(request, "parts"))
        return trace_parts_list_start(request, then);
    return request_with_run_start(request, reply_with_trace, then);
}

static Op *piece_together_start(Request *request, const json_t *others, Then then) {
    ReplyWriter writer;
    Op *reply = streamed_reply_start(request, &writer, then);
    trace_parts_write_start(request, others, writer.sink, writer.then);
    return reply;
}

static const Route trace_route = {"GET",
                                  "/traces/{trace_id}",
                                  ALLOW_ANY_USER,
                                  .finds_run = true,
                                  .start = trace_start,
                                  .fallback_start = piece_together_start};
TABLE_ROW(routes, trace_route);
