/* POST /invoke */
#include "agentd/api/invocation.h"
#include "agentd/api/run_reply.h"
#include "lib/base/sequence.h"

typedef struct {
    Sequence sequence;
    Request *request;
    Run *run;
    bool detaches;
} Invoke;

static Op *submit(void *self) {
    Invoke *invoke = self;
    Request *request = invoke->request;
    return invocation_start(request, request->body, exchange_header(request->exchange, "Idempotency-Key"),
                            &invoke->run, NEXT(self));
}

static Op *follow_run(void *self) {
    Invoke *invoke = self;
    const char *accept = exchange_header(invoke->request->exchange, "Accept");
    if (invoke->detaches)
        return run_reply_object_start(invoke->run, run_exists, NEXT(self));
    if (accept && strcasestr(accept, "text/event-stream"))
        return run_reply_events_start(invoke->request, invoke->run, false, NEXT(self));
    return run_reply_object_start(invoke->run, run_has_ended_or_waits, NEXT(self));
}

static Op *set_status(void *self) {
    Invoke *invoke = self;
    if (jstr_is(invoke->sequence.last, "status", "waiting") || invoke->detaches)
        invoke->request->status = 202;
    return NULL;
}

static void invoke_clear(void *self) {
    run_release(((Invoke *)self)->run);
}

static Op *invoke_start(Request *request, Then then) {
    static Step *const steps[] = {submit, follow_run, set_status, NULL};
    Invoke *invoke = sequence_new(sizeof *invoke, invoke_clear, then);
    invoke->request = request;
    invoke->detaches = jbool(request->body, "detach");
    return sequence_run(invoke, steps);
}

const Route invoke_route = {"POST", "/invoke", ALLOW_USER | ALLOW_PEER, .start = invoke_start};
TABLE_ROW(routes, invoke_route);
