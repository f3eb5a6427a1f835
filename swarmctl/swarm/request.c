/* Requests to a swarm's front door. */
#include "lib/net/url.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/swarm/tls.h"

/* It stands between the transfer and the caller, so it passes the caller's own `user` to each callback. */
typedef struct {
    Op op;
    HttpRequest theirs;
    char *target;
    bool is_remote;
} Request;

static Error *head_arrived(const json_t *response, void *user) {
    Request *request = user;
    return request->theirs.on_head(response, request->op.then.user);
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    Request *request = user;
    return request->theirs.on_data(data, length, request->op.then.user);
}

static Error *event_arrived(const SseEvent *event, void *user) {
    Request *request = user;
    return request->theirs.on_event(event, request->op.then.user);
}

static void configure(CURL *curl, void *user) {
    Request *request = user;
    request->theirs.configure(curl, request->op.then.user);
}

static void answered(Error *err, json_t *result, void *user) {
    Request *request = user;
    if (err && text_is(err->code, "unreachable"))
        err = error_remedy(error_wrap(err, "reach %s", request->target),
                           request->is_remote
                               ? "check AGENTFILE_URL, and that the swarm is up"
                               : "swarmctl status to see its agents, or swarmctl up to start them");
    else if (error_is(err, ERR_UNAUTHENTICATED) && request->is_remote)
        err = error_remedy(error_wrap(err, "reach %s", request->target),
                           "check AGENTFILE_TOKEN, or ask an administrator for a new one");
    else if (error_is(err, ERR_UNAUTHENTICATED))
        err = error_remedy(error_wrap(err, "reach %s", request->target),
                           "swarmctl up, since another swarm may have its port by now");
    op_finish(&request->op, err, result);
}

static void request_clear(void *request) {
    free(((Request *)request)->target);
}

Op *swarm_request_start(const Pool *pool, const char *agent, const HttpRequest *theirs, Then then) {
    static const OpType type = {.size = sizeof(Request), .clear = request_clear};
    Request *request = op_new(&type, then);
    const char *base = pool->url ?: "";
    request->theirs = *theirs;
    request->is_remote = pool->is_remote;
    request->target = pool->swarm ? xformat("the swarm %s at %s", pool->swarm, base) : xstrdup(base);
    if (!*base) {
        answered(error_code(error_new(ERR_UNAVAILABLE, "its entry agent is not running"), "unreachable"),
                 NULL, request);
        return &request->op;
    }
    AUTO(char) inner = agent ? url_escape(agent) : NULL;
    AUTO(char) url = xformat("%s%s%s%s", base, inner ? "/agents/" : "", inner ?: "", theirs->url);
    HttpRequest ours = *theirs;
    ours.url = url;
    ours.bearer = pool->token;
    ours.reach = REACH_SWARM;
    ours.authority = tls_authority(pool);
    ours.on_head = theirs->on_head ? head_arrived : NULL;
    ours.on_data = theirs->on_data ? data_arrived : NULL;
    ours.on_event = theirs->on_event ? event_arrived : NULL;
    ours.configure = theirs->configure ? configure : NULL;
    http_json_start(&ours, THEN(request, answered));
    return &request->op;
}

static void outcome_known(Error *err, json_t *result, void *user) {
    AUTO(Error) fault = err;
    op_finish(user, NULL, fault ? json_pack("{s:o}", "fault", error_to_json(fault)) : result);
}

Op *swarm_try_start(const Pool *pool, const char *agent, const HttpRequest *request, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    swarm_request_start(pool, agent, request, (Then){op, outcome_known, op});
    return op;
}

Error *swarm_try_fault(const json_t *result, ErrorKind kind) {
    const json_t *fault = jget(result, "fault");
    return fault ? error_from_json(kind, fault) : NULL;
}
