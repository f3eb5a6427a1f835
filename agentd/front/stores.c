/* POST /stores: other agents use the shared stores in the entry agent's journal. */
#include "agentd/api/route.h"
#include "agentd/tools/stores/store.h"
#include "lib/base/json_schema.h"

static Error *check_request(const json_t *body) {
    AUTO(json_t) schema = json_pack(
        "{s:[s, s], s:{s:{s:s}, s:{s:s}, s:{s:s, s:{s:s}}, s:{s:s, s:{s:s}}}}", "required", "store", "call",
        "properties", "store", "type", "string", "call", "type", "string", "add", "type", "array", "items",
        "type", "object", "change", "type", "object", "additionalProperties", "type", "object");
    return json_schema_check(schema, body);
}

static Op *use_store(Request *request, Then then) {
    const char *store = jstr(request->body, "store");
    Error *err = check_request(request->body);
    if (!err && !json_array_has(jget(request->caller.entry, "stores"), store))
        err = error_new(ERR_FORBIDDEN, "%s does not share the store \"%.100s\"", request->caller.name, store);
    return err ? op_return(err, NULL, then) : store_serve_start(request->body, then);
}

static const Route stores_route = {"POST", "/stores", ALLOW_MEMBER, .front_only = true, .start = use_store};
TABLE_ROW(routes, stores_route);
