/* The routes for one run. */
#include "agentd/api/openapi.h"
#include "agentd/api/run_reply.h"
#include "agentd/run/budget.h"

DESCRIBE_ROUTES(runs, "agentd/api/routes/runs.api.json");

static Op *show(Request *request, Run *run, Then then) {
    return run_reply_object_start(run, run_exists, then);
}

static Op *follow(Request *request, Run *run, Then then) {
    return run_reply_events_start(request, run, true, then);
}

static bool has_stopped_all(const Run *run, const void *unused) {
    return run->state.end && !run->state.running_children;
}

static Op *cancel(Request *request, Run *run, Then then) {
    request_cancel_run(request, run);
    return run_reply_object_start(run, has_stopped_all, then);
}

static Op *grant(Request *request, Run *run, Then then) {
    budget_grant(run, request->body);
    return op_return(NULL, json_object(), then);
}

static Op *settle(Request *request, Run *run, Then then) {
    return request_settle_question_start(request, run, request->body, then);
}

#define RUN_ROUTE(action, method, path, access)                                                              \
    static Op *action##_start(Request *request, Then then) {                                                 \
        return request_with_run_start(request, action, then);                                                \
    }                                                                                                        \
    static const Route action##_route = {method, path, access, .finds_run = true, .start = action##_start};  \
    TABLE_ROW(routes, action##_route)

RUN_ROUTE(show, "GET", "/runs/{trace_id}", ALLOW_ANY_USER | ALLOW_PEER);
RUN_ROUTE(follow, "GET", "/runs/{trace_id}/events", ALLOW_ANY_USER | ALLOW_PEER);
RUN_ROUTE(cancel, "POST", "/runs/{trace_id}/cancel", ALLOW_ANY_USER | ALLOW_PEER);
RUN_ROUTE(grant, "POST", "/runs/{trace_id}/allowance", ALLOW_PEER);
RUN_ROUTE(settle, "POST", "/questions/{id}", ALLOW_ANY_USER);
