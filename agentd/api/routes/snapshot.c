/* An agent's part in `swarmctl backup`. A snapshot begins by holding back commits: once every agent's are
 * held, the journals are as a crash of the whole swarm would leave them. Commits then go on, into the
 * write-ahead log alone, while the main files are copied. */
#include "agentd/api/openapi.h"
#include "agentd/api/router.h"

DESCRIBE_ROUTES(snapshot, "agentd/api/routes/snapshot.api.json");

/* How long it lasts without word from swarmctl, which may have been killed. */
enum { HOLD_MS = 2000, LEASE_MS = 60000 };

static void end(void *self) {
    Router *router = self;
    router->snapshot.id = (Id){0};
    timer_clear(&router->snapshot.expiry);
    store_snapshot_end(router->store);
}

typedef struct {
    Op op;
    Id id;
} Beginning;

static void begun(Error *err, json_t *nothing, void *self) {
    Beginning *beginning = self;
    json_decref(nothing);
    op_finish(&beginning->op, err, err ? NULL : json_pack("{s:s}", "id", beginning->id.text));
}

static Op *begin_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Beginning)};
    Router *router = request->router;
    const Error *fault = store_fault(router->store) ?: store_front_fault(router->store);
    if (fault)
        return op_return(error_copy(fault), NULL, then);
    Beginning *beginning = op_new(&type, then);
    beginning->id = router->snapshot.id = id_new();
    store_snapshot_start(router->store, THEN(beginning, begun));
    timer_set(&router->snapshot.expiry, HOLD_MS, end, router);
    return &beginning->op;
}

static Error *check_current(const Request *request) {
    if (text_is(request->router->snapshot.id.text, request->params[0]))
        return NULL;
    return error_code(error_new(ERR_NOT_FOUND, "its snapshot lapsed, or it was restarted"), "snapshot_lost");
}

static Op *renew_start(Request *request, Then then) {
    Router *router = request->router;
    Error *err = check_current(request);
    if (!err) {
        store_snapshot_release(router->store);
        timer_set(&router->snapshot.expiry, LEASE_MS, end, router);
    }
    return op_return(err, err ? NULL : json_object(), then);
}

static Op *end_start(Request *request, Then then) {
    Error *err = check_current(request);
    if (!err) {
        end(request->router);
        request_audit(request, "backup", NULL, NULL, NULL);
    }
    return op_return(err, err ? NULL : json_object(), then);
}

static const Route begin_snapshot = {"POST", "/snapshots", ALLOW_ADMIN, .start = begin_start};
static const Route renew_snapshot = {"PUT", "/snapshots/{id}", ALLOW_ADMIN, .start = renew_start};
static const Route end_snapshot = {"DELETE", "/snapshots/{id}", ALLOW_ADMIN, .start = end_start};
TABLE_ROW(routes, begin_snapshot);
TABLE_ROW(routes, renew_snapshot);
TABLE_ROW(routes, end_snapshot);
