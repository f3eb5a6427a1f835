/* POST /invoke */
#include "agentd/api/invocation.h"
#include "agentd/api/run_reply.h"

typedef struct {
    Op op;
    Request *request;
    Run *run;
    bool detaches;
} Invoke;

static void answered(Error *err, json_t *object, void *user) {
    Invoke *invoke = user;
    if (jstr_is(object, "status", "waiting") || invoke->detaches)
        invoke->request->status = 202;
    op_finish(&invoke->op, err, object);
}

static void accepted(Error *err, json_t *nothing, void *user) {
    Invoke *invoke = user;
    Request *request = invoke->request;
    const char *accept = exchange_header(request->exchange, "Accept");
    if (err || op_stopped(&invoke->op))
        op_finish(&invoke->op, err, NULL);
    else if (invoke->detaches)
        run_reply_object_start(invoke->run, run_exists, THEN(invoke, answered));
    else if (accept && strcasestr(accept, "text/event-stream"))
        run_reply_events_start(request, invoke->run, false, THEN(invoke, op_forward));
    else
        run_reply_object_start(invoke->run, run_has_ended_or_waits, THEN(invoke, answered));
}

static void invoke_clear(void *self) {
    run_release(((Invoke *)self)->run);
}

static Op *invoke_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Invoke), .clear = invoke_clear};
    Invoke *invoke = op_new(&type, then);
    invoke->request = request;
    invoke->detaches = jbool(request->body, "detach");
    invocation_start(request, request->body, exchange_header(request->exchange, "Idempotency-Key"),
                     &invoke->run, THEN(invoke, accepted));
    return &invoke->op;
}

const Route invoke_route = {"POST", "/invoke", ALLOW_USER | ALLOW_PEER, .start = invoke_start};
TABLE_ROW(routes, invoke_route);
