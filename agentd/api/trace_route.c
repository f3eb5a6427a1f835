/* GET /traces/{trace_id} */
#include "agentd/api/answer.h"
#include "agentd/api/paging.h"
#include "agentd/front/members.h"
#include "agentd/run/trace.h"

enum { PROBE_TIMEOUT_MS = 1000 };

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

static void all_probed(Error *err, json_t *results, void *user) {
    Tracing *tracing = user;
    json_decref(results);
    bool whole = false;
    err = err ?: paging_flag(tracing->request, "whole", &whole);
    if (err || op_stopped(&tracing->op)) {
        op_finish(&tracing->op, err, NULL);
        return;
    }
    const char *span = paging_text(tracing->request, "span");
    TraceOptions options = {tracing->down, span || whole};
    AUTO(json_t) trace = trace_of_run(&tracing->run->state, &options);
    json_t *result = json_incref(span ? find_span(trace, span) : trace);
    op_finish(&tracing->op, result ? NULL : error_new(ERR_NOT_FOUND, "the run has no span %.100s", span),
              result);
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
static void probe_start(const char *name, json_t *down, Op *all) {
    static const OpType type = {.size = sizeof(Probe), .clear = probe_clear};
    const json_t *agent = jget(members() ?: jget(config_current()->spec, "peers"), name);
    if (!jstr(agent, "token"))
        return;
    Probe *probe = op_new(&type, op_all_slot(all));
    probe->down = down;
    probe->name = json_text(name);
    HttpRequest request = {.url = "/health", .timeout_ms = PROBE_TIMEOUT_MS};
    AUTO(char) url = member_address(agent, &request);
    http_start(&request, THEN(probe, probed));
}

static void tracing_clear(void *self) {
    json_decref(((Tracing *)self)->down);
}

static Op *trace(Request *request, Run *run, Then then) {
    static const OpType type = {.size = sizeof(Tracing), .clear = tracing_clear};
    Tracing *tracing = op_new(&type, then);
    tracing->request = request;
    tracing->run = run;
    tracing->down = json_array();
    Op *all = op_all(false, THEN(tracing, all_probed));
    AUTO(json_t) at_work = trace_agents_at_work(&run->state);
    EACH_MEMBER(at_work, name, yes)
        probe_start(name, tracing->down, all);
    return &tracing->op;
}

static Op *trace_start(Request *request, Then then) {
    return answer_with_run_start(request, trace, then);
}

static const Route trace_route = {"GET", "/traces/{trace_id}", ALLOW_ANY_USER, .finds_run = true,
                                  .start = trace_start};
TABLE_ROW(routes, trace_route);
