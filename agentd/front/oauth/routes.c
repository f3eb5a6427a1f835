/* The routes to the swarm's sign-ins. */
#include "agentd/api/openapi.h"
#include "agentd/front/oauth/refresher.h"
#include "lib/spec/toolsets.h"

DESCRIBE_ROUTES(logins, "agentd/front/oauth/logins.api.json");

static Op *token_start(Request *request, Then then) {
    AUTO(char) name = login_store_name(jstr(request->body, "url"));
    if (!front_door_shares_store(request, name))
        return op_return(error_new(ERR_FORBIDDEN, "%s does not have that MCP server", request->caller.name),
                         NULL, then);
    return refresher_token_start(request->front, request->body, then);
}

static Op *read_start(Request *request, Then then) {
    return refresher_merge_start(request->front, "", then);
}

static Op *merge_start(Request *request, Then then) {
    request_audit(request, "login.change", NULL, NULL, NULL);
    return refresher_merge_start(request->front, jstr(request->body, "sealed"), then);
}

static const Route token_route = {"POST", "/logins/token", ALLOW_MEMBER, .front_only = true,
                                  .start = token_start};
static const Route read_route = {"GET", "/logins", ALLOW_ADMIN, .front_only = true, .start = read_start};
static const Route merge_route = {"PATCH", "/logins", ALLOW_ADMIN, .front_only = true, .start = merge_start};
TABLE_ROW(routes, token_route);
TABLE_ROW(routes, read_route);
TABLE_ROW(routes, merge_route);
