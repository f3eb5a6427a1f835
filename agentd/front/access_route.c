/* POST /standing: work that a user left behind, such as a schedule, stops when their right to it does. */
#include "agentd/front/standing.h"

#include "agentd/api/router.h"
#include "agentd/front/members.h"
#include "agentd/front/users.h"
#include "agentd/run/config.h"

enum { ANSWER_MS = 5000 };

Op *standing_check_start(const char *caller, const char *agent, Then then) {
    if (front_door_of_process)
        return op_return(NULL, json_boolean(users_may_use(caller, agent)), then);
    AUTO(json_t) body = json_pack("{s:s, s:s}", "caller", caller, "agent", agent);
    HttpRequest request = {.url = "/standing", .json = body, .timeout_ms = ANSWER_MS};
    AUTO(char) url = member_address(jget(config_current()->spec, "front"), &request);
    return http_json_start(&request, then);
}

static Op *answer_start(Request *request, Then then) {
    return standing_check_start(jstr_or(request->body, "caller", ""), jstr_or(request->body, "agent", ""),
                                then);
}

static const Route standing_route = {"POST", "/standing", ALLOW_MEMBER, .front_only = true,
                                     .start = answer_start};
TABLE_ROW(routes, standing_route);
