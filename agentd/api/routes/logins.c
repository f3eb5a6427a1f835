/* POST /logins/changed */
#include "agentd/api/openapi.h"
#include "agentd/api/route.h"
#include "agentd/tools/mcp/reconnect.h"

DESCRIBE_ROUTES(login_changes, "agentd/api/routes/logins.api.json");

static Op *changed_start(Request *request, Then then) {
    return mcp_reconnect_start(request->agent, jget(request->body, "urls"), then);
}

static const Route changed_route = {"POST", "/logins/changed", ALLOW_ADMIN, .start = changed_start};
TABLE_ROW(routes, changed_route);
