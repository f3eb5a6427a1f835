/* POST /sweep */
#include "agentd/api/routes/sweep.h"

#include "agentd/api/router.h"
#include "agentd/run/thread.h"
#include "agentd/store/pruning.h"

json_t *sweep_order_to_json(const SweepOrder *order) {
    return json_pack("{s:i, s:I, s:O*}", "step", (int)order->step, "before_ms", (json_int_t)order->before_ms,
                     "keep", order->keep);
}

Op *sweep_start(Router *router, const SweepOrder *order, Then then) {
    SweepStep step = order->step;
    if (step == SWEEP_ERASE_AUDIT)
        audit_erase(router->audit, order->before_ms);
    if (step == SWEEP_ERASE_AUDIT || !router->agent)
        return op_return(NULL, json_integer(0), then);
    if (step == SWEEP_SURVEY_WORK || step == SWEEP_SURVEY_TOPS)
        return store_prune_survey_start(router->store, order->before_ms, step == SWEEP_SURVEY_TOPS, then);
    threads_forget_idle(router->agent->threads);
    return store_prune_start(router->store, order->before_ms, step == SWEEP_REMOVE_TOPS, order->keep, then);
}

static Op *route_start(Request *request, Then then) {
    const json_t *body = request->body;
    SweepOrder order = {(SweepStep)jint(body, "step"), jint(body, "before_ms"), jget(body, "keep")};
    return sweep_start(request->router, &order, then);
}

static const Route sweep_route = {"POST", "/sweep", ALLOW_ADMIN, .start = route_start};
TABLE_ROW(routes, sweep_route);
