/* GET /audit */
#include "agentd/api/audit.h"
#include "agentd/api/paging.h"

static Op *own_entries_start(Request *request, Then then) {
    AuditFilter filter = {.who = paging_text(request, "user"),
                          .action = paging_text(request, "action"),
                          .agent = paging_text(request, "agent")};
    Error *err = paging_limit(request, &filter.limit) ?: paging_before(request, &filter.before);
    return err ? op_return(err, NULL, then) : audit_list_start(&filter, then);
}

static Op *trail_start(Request *request, Then then) {
    Paging paging = {.items = "entries", .id = "id", .own_start = own_entries_start};
    Error *err = paging_limit(request, &paging.limit);
    return err ? op_return(err, NULL, then) : paging_start(request, &paging, true, then);
}

static const Route trail = {"GET", "/audit", ALLOW_ADMIN, .start = trail_start};
TABLE_ROW(routes, trail);
