/* GET /agents */
#include "agentd/api/routes/status.h"
#include "agentd/front/front_door.h"

enum { STATUS_TIMEOUT_MS = 2000 };

static void all_answered(Error *err, json_t *results, void *op) {
    json_t *agents = json_array();
    if (json_is_object(json_array_get(results, 0)))
        json_array_append(agents, json_array_get(results, 0));
    EACH_MEMBER(json_array_get(results, 1), name, answer)
        json_array_append_new(agents, json_incref(jget(answer, "result"))
                                          ?: json_pack("{s:s, s:b, s:O?}", "name", name, "healthy", false,
                                                       "error", jget(answer, "error")));
    json_decref(results);
    op_finish(op, err, json_pack("{s:o}", "agents", agents));
}

static Op *agents_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then), *all = op_all(true, (Then){op, all_answered, op});
    bool waits = exchange_query(request->exchange, "wait");
    if (request_may_use_own_agent(request))
        status_start(request, op_all_slot(all));
    else
        op_return(NULL, json_null(), op_all_slot(all));
    front_door_ask_start(request->front, &request->caller,
                         &(HttpRequest){.url = waits ? "/status?wait=1" : "/status",
                                        .timeout_ms = waits ? 0 : STATUS_TIMEOUT_MS},
                         op_all_slot(all));
    return op;
}

static const Route agents = {"GET", "/agents", ALLOW_ANY_USER, .front_only = true, .start = agents_start};
TABLE_ROW(routes, agents);
