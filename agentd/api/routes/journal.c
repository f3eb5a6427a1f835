/* DELETE /journal */
#include "agentd/api/router.h"
#include "lib/base/log.h"

static Op *set_aside_start(Request *request, Then then) {
    Error *err = store_set_aside(request->router->store);
    if (!err)
        log_warn(NULL, "%s set the damaged journal aside", request->caller.name);
    return op_return(err, err ? NULL : json_object(), then);
}

static const Route set_aside = {"DELETE", "/journal", ALLOW_ADMIN, .start = set_aside_start};
TABLE_ROW(routes, set_aside);
