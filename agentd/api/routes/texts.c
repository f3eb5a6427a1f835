/* POST /runs/{trace_id}/texts */
#include "agentd/api/run_reply.h"
#include "agentd/run/child_texts.h"

static Op *serve(Request *request, Run *run, Then then) {
    return child_texts_serve_start(run, request->body, then);
}

static Op *texts_start(Request *request, Then then) {
    return request_with_run_start(request, serve, then);
}

static const Route texts_route = {"POST", "/runs/{trace_id}/texts", ALLOW_PEER, .finds_run = true,
                                  .start = texts_start};
TABLE_ROW(routes, texts_route);
