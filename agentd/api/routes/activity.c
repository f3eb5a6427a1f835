/* GET /activity. The front door joins the other agents' streams into its own for as long as its client stays.
 * Only each agent's latest line is held, so a slow client costs no memory. */
#include "agentd/run/activity.h"
#include "agentd/api/openapi.h"
#include "agentd/api/route.h"
#include "agentd/front/members.h"

enum { RETRY_MS = 1500, SILENCE_MS = 40000 };

DESCRIBE_ROUTES(activity, "agentd/api/routes/activity.api.json");

typedef struct {
    Op op;
    Request *request;
    Watcher watcher;
    json_t *unsent;  /* by agent */
    json_t *members; /* as they were when it began; NULL for one agent's own stream */
} ActivityStream;

/* Follows one member, and tries again for as long as it is down. */
typedef struct {
    Op op;
    ActivityStream *stream;
    const char *agent;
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
    offer(source->stream, source->agent, line);
    return err;
}

static void connect_to_member(Error *err, json_t *nothing, void *user);

static void stream_ended(Error *err, json_t *reply, void *user) {
    ActivitySource *source = user;
    error_free(err);
    json_decref(reply);
    if (op_stopped(&source->op))
        return;
    if (!source->is_down)
        offer(source->stream, source->agent,
              json_pack("{s:s, s:s}", "agent", source->agent, "state", "down"));
    source->is_down = true;
    op_sleep(RETRY_MS, THEN(source, connect_to_member));
}

static void connect_to_member(Error *err, json_t *nothing, void *user) {
    ActivitySource *source = user;
    error_free(err);
    if (op_stopped(&source->op))
        return;
    AUTO(json_t) headers = caller_relay_headers(&source->stream->request->caller);
    HttpRequest request = {
        .url = "/activity", .headers = headers, .idle_ms = SILENCE_MS, .on_event = line_arrived};
    AUTO(char) url = member_address(jget(source->stream->members, source->agent), &request);
    http_start(&request, THEN(source, stream_ended));
}

static void follow_members(ActivityStream *stream) {
    static const OpType type = {.size = sizeof(ActivitySource)};
    EACH_MEMBER(stream->members, name, member) {
        if (!caller_may_use(&stream->request->caller, name))
            continue;
        ActivitySource *source = op_new(&type, (Then){.parent = &stream->op});
        source->stream = stream;
        source->agent = name;
        connect_to_member(NULL, NULL, source);
    }
}

static bool is_visible(const Run *run, const void *caller) {
    return caller_may_see_run(caller, run->state.accepted);
}

static void own_change(void *self) {
    ActivityStream *stream = self;
    const Caller *caller = &stream->request->caller;
    if (caller_may_use(caller, config_agent_name()))
        offer(stream, config_agent_name(), activity_summary(is_visible, caller));
    else
        exchange_wake(stream->request->exchange);
}

/* It ends when agents join or leave, and the client asks again. */
static bool pull(Buf *out, void *user) {
    ActivityStream *stream = user;
    EACH_MEMBER(stream->unsent, agent, line)
        sse_add(out, NULL, line);
    json_object_clear(stream->unsent);
    return !stream->members || json_equal(stream->members, members());
}

static void stream_clear(void *self) {
    ActivityStream *stream = self;
    activity_unwatch(&stream->watcher);
    json_decref(stream->unsent);
    json_decref(stream->members);
}

static Op *activity_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(ActivityStream), .clear = stream_clear};
    Error *err =
        members() && !request->names_agent ? NULL : caller_check_agent(&request->caller, config_agent_name());
    if (err)
        return op_return(err, NULL, then);
    ActivityStream *stream = op_new(&type, then);
    stream->request = request;
    stream->unsent = json_object();
    stream->members = request->names_agent ? NULL : json_share(members());
    activity_watch(&stream->watcher, own_change, stream);
    exchange_stream(request->exchange, 200, "text/event-stream", pull, stream);
    own_change(stream);
    follow_members(stream);
    return &stream->op;
}

static const Route activity = {"GET", "/activity", ALLOW_ANY_USER, .start = activity_start};
TABLE_ROW(routes, activity);
