/* GET /metrics: at the front door, of every agent that the caller may use. */
#include "agentd/api/paging.h"
#include "agentd/api/router.h"
#include "agentd/telemetry/telemetry.h"

enum { SCRAPE_TIMEOUT_MS = 2000 };

typedef struct {
    Op op;
    Request *request;
} Scrape;

static json_t *own_samples(const Agent *agent) {
    return metrics_samples(&agent->telemetry->metrics, agent);
}

static void all_answered(Error *err, json_t *answers, void *user) {
    Scrape *scrape = user;
    AUTO(json_t) agents = json_array();
    if (request_may_use_own_agent(scrape->request))
        json_array_append_new(agents, own_samples(scrape->request->agent));
    EACH_MEMBER(answers, name, answer)
        json_array_append_new(agents,
                              json_incref(jget(answer, "result")) ?: metrics_samples_of_down_agent(name));
    json_decref(answers);
    AUTO_BUF text = {0};
    metrics_write(&text, agents);
    if (!err)
        exchange_reply(scrape->request->exchange, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
    op_finish(&scrape->op, err, json_null());
}

static Op *scrape_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Scrape)};
    bool joins = request_is_for_swarm(request);
    Error *err = joins ? NULL : caller_check_agent(&request->caller, request->agent->name);
    if (err || (!joins && request_query_flag(request, "parts")))
        return op_return(err, err ? NULL : own_samples(request->agent), then);
    Scrape *scrape = op_new(&type, then);
    scrape->request = request;
    if (joins)
        request->router->hooks->ask_start(
            request->front, &request->caller,
            &(HttpRequest){.url = "/metrics?parts=true", .timeout_ms = SCRAPE_TIMEOUT_MS},
            THEN(scrape, all_answered));
    else
        all_answered(NULL, NULL, scrape);
    return &scrape->op;
}

static const Route metrics_route = {"GET", "/metrics", ALLOW_ANY_USER, .needs_no_agent = true,
                                    .start = scrape_start};
TABLE_ROW(routes, metrics_route);
