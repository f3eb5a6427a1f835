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
} Feed;

/* Follows one member, and tries again for as long as it is down. */
typedef struct {
    Op op;
    Feed *feed;
    const char *agent;
    bool is_down;
} ActivitySource;

/* Takes `line`. */
static void offer(Feed *feed, const char *agent, json_t *line) {
    jset(feed->unsent, agent, line);
    exchange_wake(feed->request->exchange);
}

static Error *line_arrived(const SseEvent *event, void *user) {
    ActivitySource *tributary = user;
    json_t *line = NULL;
    Error *err = json_parse(event->data, event->length, &line);
    tributary->is_down = false;
    offer(tributary->feed, tributary->agent, line);
    return err;
}

static void connect_to_member(Error *err, json_t *nothing, void *user);

static void stream_ended(Error *err, json_t *reply, void *user) {
    ActivitySource *tributary = user;
    error_free(err);
    json_decref(reply);
    if (op_stopped(&tributary->op))
        return;
    if (!tributary->is_down)
        offer(tributary->feed, tributary->agent,
              json_pack("{s:s, s:s}", "agent", tributary->agent, "state", "down"));
    tributary->is_down = true;
    op_sleep(RETRY_MS, THEN(tributary, connect_to_member));
}

static void connect_to_member(Error *err, json_t *nothing, void *user) {
    ActivitySource *tributary = user;
    error_free(err);
    if (op_stopped(&tributary->op))
        return;
    AUTO(json_t) headers = caller_relay_headers(&tributary->feed->request->caller);
    HttpRequest request = {
        .url = "/activity", .headers = headers, .idle_ms = SILENCE_MS, .on_event = line_arrived};
    AUTO(char) url = member_address(jget(tributary->feed->members, tributary->agent), &request);
    http_start(&request, THEN(tributary, stream_ended));
}

static void follow_members(Feed *feed) {
    static const OpType type = {.size = sizeof(ActivitySource)};
    EACH_MEMBER(feed->members, name, member) {
        if (!caller_may_use(&feed->request->caller, name))
            continue;
        ActivitySource *tributary = op_new(&type, (Then){.parent = &feed->op});
        tributary->feed = feed;
        tributary->agent = name;
        connect_to_member(NULL, NULL, tributary);
    }
}

static bool is_visible(const Run *run, const void *caller) {
    return caller_may_see_run(caller, run->state.accepted);
}

static void own_change(void *self) {
    Feed *feed = self;
    const Caller *caller = &feed->request->caller;
    if (caller_may_use(caller, config_agent_name()))
        offer(feed, config_agent_name(), activity_summary(is_visible, caller));
    else
        exchange_wake(feed->request->exchange);
}

/* It ends when agents join or leave, and the client asks again. */
static bool pull(Buf *out, void *user) {
    Feed *feed = user;
    EACH_MEMBER(feed->unsent, agent, line)
        sse_add(out, NULL, line);
    json_object_clear(feed->unsent);
    return !feed->members || json_equal(feed->members, members());
}

static void feed_clear(void *self) {
    Feed *feed = self;
    activity_unwatch(&feed->watcher);
    json_decref(feed->unsent);
    json_decref(feed->members);
}

static Op *activity_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Feed), .clear = feed_clear};
    Error *err =
        members() && !request->names_agent ? NULL : caller_check_agent(&request->caller, config_agent_name());
    if (err)
        return op_return(err, NULL, then);
    Feed *feed = op_new(&type, then);
    feed->request = request;
    feed->unsent = json_object();
    feed->members = request->names_agent ? NULL : json_share(members());
    activity_watch(&feed->watcher, own_change, feed);
    exchange_stream(request->exchange, 200, "text/event-stream", pull, feed);
    own_change(feed);
    follow_members(feed);
    return &feed->op;
}

static const Route activity = {"GET", "/activity", ALLOW_ANY_USER, .start = activity_start};
TABLE_ROW(routes, activity);
