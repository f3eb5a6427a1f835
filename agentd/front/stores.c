/* POST /stores: other agents use the shared stores in the entry agent's journal. */
#include "agentd/api/route.h"
#include "agentd/tools/stores/store.h"

static Op *use_store(Request *request, Then then) {
    const char *store = jstr(request->body, "store");
    Error *err = NULL;
    if (!json_array_has(jget(request->caller.entry, "stores"), store))
        err = error_new(ERR_FORBIDDEN, "%s does not share the store \"%.100s\"", request->caller.name, store);
    return err ? op_return(err, NULL, then) : store_serve_start(request->body, then);
}

static const Route stores_route = {"POST", "/stores", ALLOW_MEMBER, .front_only = true, .start = use_store};
TABLE_ROW(routes, stores_route);
