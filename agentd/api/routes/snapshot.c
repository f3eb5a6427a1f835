/* An agent's part in `swarmctl backup`. A snapshot begins by holding back commits: once every agent's are
 * held, the journals are as a crash of the whole swarm would leave them. Commits then go on, into the
 * write-ahead log alone, while the journal's main file is copied. */
#include "agentd/api/openapi.h"
#include "agentd/api/route.h"
#include "agentd/audit/audit.h"
#include "agentd/store/database.h"
#include "agentd/store/journal.h"

DESCRIBE_ROUTES(snapshot, "agentd/api/routes/snapshot.api.json");

/* How long it lasts without word from swarmctl, which may have been killed. */
enum { HOLD_MS = 2000, LEASE_MS = 60000 };

static Id current;
static Timer lapse;

static void end(void *unused) {
    current = (Id){0};
    timer_clear(&lapse);
    journal_hold(false);
    journal_call_start(database_unpin, DETACHED);
}

static void pinned(Error *err, json_t *rows, void *op) {
    json_decref(rows);
    op_finish(op, err, err ? NULL : json_pack("{s:s}", "id", current.text));
}

static Op *begin_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    if (journal_fault())
        return op_return(error_copy(journal_fault()), NULL, then);
    Op *op = op_new(&type, then);
    current = id_new();
    journal_hold(false);
    journal_call_start(database_pin, (Then){op, pinned, op});
    journal_hold(true);
    timer_set(&lapse, HOLD_MS, end, NULL);
    return op;
}

static Error *check_current(const Request *request) {
    if (*current.text && text_is(current.text, request->params[0]))
        return NULL;
    return error_code(error_new(ERR_NOT_FOUND, "its snapshot lapsed, or it was restarted"), "snapshot_lost");
}

static Op *renew_start(Request *request, Then then) {
    Error *err = check_current(request);
    if (!err) {
        journal_hold(false);
        timer_set(&lapse, LEASE_MS, end, NULL);
    }
    return op_return(err, err ? NULL : json_object(), then);
}

static Op *end_start(Request *request, Then then) {
    Error *err = check_current(request);
    if (!err) {
        end(NULL);
        audit_note(request->caller.name, "backup", NULL, NULL, NULL);
    }
    return op_return(err, err ? NULL : json_object(), then);
}

static const Route begin_snapshot = {"POST", "/snapshots", ALLOW_ADMIN, .start = begin_start};
static const Route renew_snapshot = {"PUT", "/snapshots/{id}", ALLOW_ADMIN, .start = renew_start};
static const Route end_snapshot = {"DELETE", "/snapshots/{id}", ALLOW_ADMIN, .start = end_start};
TABLE_ROW(routes, begin_snapshot);
TABLE_ROW(routes, renew_snapshot);
TABLE_ROW(routes, end_snapshot);
