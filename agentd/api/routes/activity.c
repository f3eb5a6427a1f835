/* GET /activity. The front door joins the other agents' streams into its own for as long as its client stays.
 * Only each agent's latest line is held, so a slow client costs no memory. */
#include "agentd/run/activity.h"
#include "agentd/api/openapi.h"
#include "agentd/api/router.h"
#include "lib/spec/peer.h"

enum { RETRY_MS = 1500, SILENCE_MS = 40000 };

DESCRIBE_ROUTES(activity, "agentd/api/routes/activity.api.json");

typedef struct {
    Op op;
    Request *request;
    Watcher watcher;
    json_t *unsent; /* by agent */
    Spec *spec;     /* as it was when it began; NULL for one agent's own stream */
} ActivityStream;

/* Follows one of the other agents, and tries again for as long as it is down. */
typedef struct {
    Op op;
    ActivityStream *stream;
    const Peer *agent;
    bool is_down;
} ActivitySource;

/* Takes `line`. */
static void offer(ActivityStream *stream, const char *agent, json_t *line) {
    jset(stream->unsent, agent, line);
    exchange_wake(stream->request->exchange);
}

static Error *line_arrived(const SseEvent *event, void *user) {
    ActivitySource *source = user;
    json_t *line = NULL;
    Error *err = json_parse(event->data, event->length, &line);
    source->is_down = false;
    offer(source->stream, source->agent->name, line);
    return err;
}

static void connect_to_agent(Error *err, json_t *nothing, void *user);

static void stream_ended(Error *err, json_t *reply, void *user) {
    ActivitySource *source = user;
    error_free(err);
    json_decref(reply);
    if (op_stopped(&source->op))
        return;
    if (!source->is_down)
        offer(source->stream, source->agent->name,
              json_pack("{s:s, s:s}", "agent", source->agent->name, "state", "down"));
    source->is_down = true;
    op_sleep(RETRY_MS, THEN(source, connect_to_agent));
}

static void connect_to_agent(Error *err, json_t *nothing, void *user) {
    ActivitySource *source = user;
    error_free(err);
    if (op_stopped(&source->op))
        return;
    AUTO(json_t) headers = caller_forward_headers(&source->stream->request->caller);
    HttpRequest request = {
        .url = "/activity", .headers = headers, .idle_ms = SILENCE_MS, .on_event = line_arrived};
    AUTO(char) url = peer_prepare_request(source->agent, &request);
    http_start(&request, THEN(source, stream_ended));
}

static void follow_other_agents(ActivityStream *stream) {
    static const OpType type = {.size = sizeof(ActivitySource)};
    EACH_OF(stream->spec->agents, agent) {
        if (!caller_may_use(&stream->request->caller, agent->name))
            continue;
        ActivitySource *source = op_new(&type, (Then){.parent = &stream->op});
        source->stream = stream;
        source->agent = agent;
        connect_to_agent(NULL, NULL, source);
    }
}

static bool is_visible(const Run *run, const void *caller) {
    return caller_may_see_run(caller, run->state.start, run->agent->name);
}

static void own_change(void *self) {
    ActivityStream *stream = self;
    const Request *request = stream->request;
    if (request_may_use_own_agent(request))
        offer(stream, request->agent->name, activity_summary(request->agent, is_visible, &request->caller));
    else
        exchange_wake(stream->request->exchange);
}

static bool has_same_agents(const Spec *a, const Spec *b) {
    EACH_OF(a->agents, agent) {
        const Peer *other = MAP_FIND(b->agents, agent->name);
        if (!other || !text_is(agent->url, other->url) || !text_is(agent->token, other->token))
            return false;
    }
    return a->agents.count == b->agents.count;
}

/* It ends when agents join or leave, and the client asks again. */
static bool pull(Buf *out, void *user) {
    ActivityStream *stream = user;
    EACH_MEMBER(stream->unsent, agent, line)
        sse_add(out, NULL, line);
    json_object_clear(stream->unsent);
    const Spec *now = request_spec(stream->request);
    return !stream->spec || stream->spec == now || has_same_agents(stream->spec, now);
}

static void stream_clear(void *self) {
    ActivityStream *stream = self;
    if (stream->request->agent)
        activity_unwatch(stream->request->agent, &stream->watcher);
    json_decref(stream->unsent);
    spec_release(stream->spec);
}

static Op *activity_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(ActivityStream), .clear = stream_clear};
    bool joins = request_is_for_swarm(request);
    Error *err = joins ? NULL : caller_check_agent(&request->caller, request->agent->name);
    if (err)
        return op_return(err, NULL, then);
    ActivityStream *stream = op_new(&type, then);
    stream->request = request;
    stream->unsent = json_object();
    stream->spec = joins ? spec_keep(request_spec(request)) : NULL;
    if (request->agent)
        activity_watch(request->agent, &stream->watcher, own_change, stream);
    exchange_stream(request->exchange, 200, "text/event-stream", pull, stream);
    own_change(stream);
    if (joins)
        follow_other_agents(stream);
    return &stream->op;
}

static const Route activity = {"GET", "/activity", ALLOW_ANY_USER, .needs_no_agent = true,
                               .start = activity_start};
TABLE_ROW(routes, activity);
