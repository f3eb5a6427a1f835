/* Old: use Agent.may_use. */
#pragma once
#include "agentd/api/router.h"
static inline Op *standing_check_start(const char *caller, const char *name, Then then) {
    Agent *agent = agent_temporary();
    if (agent->front)
        return op_return(NULL, json_boolean(agent->may_use(agent->front, caller, name)), then);
    AUTO(json_t) body = json_pack("{s:s, s:s}", "caller", caller, "agent", name);
    HttpRequest request = {.url = "/standing", .json = body, .timeout_ms = 5000};
    AUTO(char) url = peer_address(agent->spec->front ?: &(Peer){.url = ""}, &request);
    return http_json_start(&request, then);
}
