/* GET /audit */
#include "agentd/api/paging.h"
#include "agentd/api/router.h"

static Op *own_entries_start(Request *request, Then then) {
    AuditQuery query = {.who = request_query(request, "user"),
                        .action = request_query(request, "action"),
                        .agent = request_query(request, "agent"),
                        .limit = paging_limit(request)};
    Error *err = paging_before(request, &query.before);
    return err ? op_return(err, NULL, then) : audit_list_start(request->router->audit, &query, then);
}

static Op *trail_start(Request *request, Then then) {
    Paging paging = {
        .items = "entries", .id = "id", .limit = paging_limit(request), .own_start = own_entries_start};
    return paging_start(request, &paging, true, then);
}

static const Route trail = {"GET", "/audit", ALLOW_ADMIN, .needs_no_agent = true, .start = trail_start};
TABLE_ROW(routes, trail);
