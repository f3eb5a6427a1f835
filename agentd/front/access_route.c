/* POST /standing: another agent asks whether a user may still use an agent, as work that the user left
 * behind, such as a schedule, stops when their right to it does. */
#include "agentd/front/accounts.h"

static Op *check_start(Request *request, Then then) {
    const char *caller = jstr(request->body, "caller"), *agent = jstr(request->body, "agent");
    return op_return(NULL, json_boolean(accounts_may_use(request->front, caller, agent)), then);
}

static const Route access_route = {"POST", "/standing", ALLOW_MEMBER, .front_only = true,
                                   .start = check_start};
TABLE_ROW(routes, access_route);
