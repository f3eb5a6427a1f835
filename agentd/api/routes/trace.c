/* GET /traces/{trace_id} */
#include "agentd/run/trace.h"
#include "agentd/api/paging.h"
#include "agentd/api/router.h"
#include "agentd/api/routes/trace_parts.h"
#include "agentd/api/run_reply.h"
#include "lib/spec/peer.h"

enum { PROBE_TIMEOUT_MS = 2000, PARTS_TIMEOUT_MS = 10000 };

typedef struct {
    Op op;
    Request *request;
    Run *run;
    json_t *down;
} Tracing;

static json_t *find_span(const json_t *run, const char *id) {
    EACH_ITEM(jget(run, "spans"), span)
        if (jstr_is(span, "id", id))
            return span;
    json_t *found = NULL;
    EACH_ITEM(jget(run, "children"), child)
        found = found ?: find_span(child, id);
    return found;
}

static bool wants_whole(const Request *request) {
    return request_query_flag(request, "whole") || request_query(request, "span");
}

static void all_probed(Error *err, json_t *results, void *user) {
    Tracing *tracing = user;
    json_decref(results);
    bool stopped = op_stopped(&tracing->op);
    TraceOptions options = {.down = tracing->down, .whole = !stopped && wants_whole(tracing->request)};
    op_finish(&tracing->op, err, err || stopped ? NULL : trace_of_run(tracing->run, &options));
}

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

static void tracing_clear(void *self) {
    json_decref(((Tracing *)self)->down);
}

static Tracing *tracing_new(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Tracing), .clear = tracing_clear};
    Tracing *tracing = op_new(&type, then);
    tracing->request = request;
    return tracing;
}

static Op *trace(Request *request, Run *run, Then then) {
    Tracing *tracing = tracing_new(request, then);
    tracing->run = run;
    tracing->down = json_array();
    Op *all = op_all(false, THEN(tracing, all_probed));
    AUTO(json_t) at_work = trace_agents_at_work(&run->state);
    EACH_MEMBER(at_work, name, yes)
        probe_start(request_spec(request), name, tracing->down, all);
    return &tracing->op;
}

/* Gives what the request asks for of the tree. */
static void traced(Error *err, json_t *tree, void *user) {
    Tracing *tracing = user;
    AUTO(json_t) owned = tree;
    const char *span = err || op_stopped(&tracing->op) ? NULL : request_query(tracing->request, "span");
    json_t *result = json_incref(span ? find_span(tree, span) : tree);
    if (span && !result)
        err = error_new(ERR_NOT_FOUND, "the run has no span %.100s", span);
    op_finish(&tracing->op, err, result);
}

static Op *trace_start(Request *request, Then then) {
    if (request_query_flag(request, "parts"))
        return trace_parts_start(request, trace, then);
    Tracing *tracing = tracing_new(request, then);
    request_with_run_start(request, trace, THEN(tracing, traced));
    return &tracing->op;
}

static void parts_arrived(Error *err, json_t *lists, void *user) {
    Tracing *tracing = user;
    json_t *tree = trace_of_parts(request_trace_id(tracing->request).text, lists);
    if (!err && !tree)
        err = error_new(ERR_NOT_FOUND, "no agent has a part of it");
    traced(err, tree, tracing);
}

static Op *piece_together_start(Request *request, const json_t *others, Then then) {
    bool whole = wants_whole(request);
    Tracing *tracing = tracing_new(request, then);
    Op *all = op_all(false, THEN(tracing, parts_arrived));
    if (request->agent)
        trace_parts_start(request, trace, op_all_slot(all));
    AUTO(char) path =
        xformat("/traces/%s?parts=true%s", request_trace_id(request).text, whole ? "&whole=true" : "");
    AUTO(json_t) headers = caller_forward_headers(&request->caller);
    EACH_ITEM(others, name) {
        const Peer *agent = MAP_FIND(request_spec(request)->agents, json_string_value(name));
        HttpRequest get = {.url = path, .headers = headers, .timeout_ms = PARTS_TIMEOUT_MS};
        AUTO(char) url = agent ? peer_prepare_request(agent, &get) : NULL;
        if (url)
            http_json_start(&get, op_all_slot(all));
    }
    return &tracing->op;
}

static const Route trace_route = {"GET",
                                  "/traces/{trace_id}",
                                  ALLOW_ANY_USER,
                                  .finds_run = true,
                                  .start = trace_start,
                                  .fallback_start = piece_together_start};
TABLE_ROW(routes, trace_route);
