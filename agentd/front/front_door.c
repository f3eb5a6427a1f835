#include "agentd/front/front_door.h"

#include "agentd/front/accounts.h"
#include "agentd/front/forward.h"
#include "agentd/front/oauth/refresher.h"
#include "agentd/front/prune.h"
#include "agentd/front/run_locator.h"
#include "agentd/front/sessions.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/webhooks.h"
#include "lib/spec/peer.h"

FrontDoor *front_door_new(Router *router) {
    FrontDoor *front = xalloc(sizeof *front);
    *front =
        (FrontDoor){.agent = router->agent, .router = router, .store = router->store, .audit = router->audit};
    front->accounts = accounts_new();
    front->sessions = sessions_new();
    front->retention = retention_new(front);
    front->refresher = refresher_new(front);
    return front;
}

Op *front_door_load_start(FrontDoor *front, int listener_fd, Then then) {
    Op *all = op_all(false, then);
    accounts_load_start(front, op_all_slot(all));
    sessions_load_start(front, listener_fd, op_all_slot(all));
    dispatcher_open_start(front, op_all_slot(all));
    return all;
}

static void configure(FrontDoor *front, const Spec *spec) {
    front->spec = spec; /* the router keeps it */
    retention_set(front->retention, (uint64_t)spec->settings->retention_ms);
}

void front_door_halt(FrontDoor *front) {
    retention_set(front->retention, 0);
    dispatcher_halt(front->tasks);
}

void front_door_free(FrontDoor *front) {
    if (!front)
        return;
    free(front->retention);
    refresher_free(front->refresher);
    sessions_free(front->sessions);
    dispatcher_free(front->tasks);
    accounts_free(front->accounts);
    free(front);
}

const char *front_door_first_agent(const FrontDoor *front) {
    return front->spec->name;
}

bool front_door_hosts(const FrontDoor *front, const char *agent) {
    return front->agent && text_is(agent, front->agent->name);
}

bool front_door_forwards_to(const FrontDoor *front, const char *agent) {
    return MAP_FIND(front->spec->agents, agent);
}

json_t *front_door_usable_agents(const FrontDoor *front, const Caller *caller) {
    json_t *names = json_array();
    if (front->agent && caller_may_use(caller, front->agent->name))
        json_array_append_new(names, json_string(front->agent->name));
    EACH_OF(front->spec->agents, agent)
        if (caller_may_use(caller, agent->name))
            json_array_append_new(names, json_string(agent->name));
    return names;
}

Error *front_door_unknown_agent(const FrontDoor *front, const Caller *caller, const char *name) {
    AUTO(json_t) usable = front_door_usable_agents(front, caller);
    AUTO(char) names = text_list(usable);
    return error_new(ERR_NOT_FOUND, "there is no agent \"%s\"; the agents are %s", name, names);
}

char *front_door_address(const FrontDoor *front, const char *agent, HttpRequest *request) {
    const Peer *peer = MAP_FIND(front->spec->agents, agent);
    return peer ? peer_prepare_request(peer, request) : NULL;
}

typedef struct {
    Op op;
    json_t *answers;
    size_t pending;
} Broadcast;

typedef struct {
    Broadcast *broadcast;
    json_t *answer;
} Asked;

static void count_one(Broadcast *broadcast) {
    if (!--broadcast->pending)
        op_finish(&broadcast->op, NULL, json_incref(broadcast->answers));
}

static void answered(Error *err, json_t *result, void *user) {
    Asked *asked = user;
    jset(asked->answer, "result", result);
    jset(asked->answer, "error", err ? error_to_json(err) : NULL);
    error_free(err);
    count_one(asked->broadcast);
    free(asked);
}

static void broadcast_clear(void *self) {
    json_decref(((Broadcast *)self)->answers);
}

Op *front_door_ask_start(const FrontDoor *front, const Caller *caller, const HttpRequest *request,
                         Then then) {
    static const OpType type = {.size = sizeof(Broadcast), .clear = broadcast_clear};
    Broadcast *broadcast = op_new(&type, then);
    broadcast->answers = json_object();
    broadcast->pending = 1;
    AUTO(json_t) headers = caller ? caller_forward_headers(caller) : json_object();
    json_object_update_missing(headers, (json_t *)request->headers);
    EACH_OF(front->spec->agents, agent) {
        if (caller && !caller_may_use(caller, agent->name))
            continue;
        broadcast->pending++;
        Asked *asked = xalloc(sizeof *asked);
        *asked = (Asked){broadcast, json_object()};
        jset(broadcast->answers, agent->name, asked->answer);
        HttpRequest addressed = *request;
        addressed.headers = headers;
        AUTO(char) url = peer_prepare_request(agent, &addressed);
        http_json_start(&addressed, (Then){&broadcast->op, answered, asked});
    }
    count_one(broadcast);
    return &broadcast->op;
}

static bool identify(const FrontDoor *front, Id token_hash, Caller *caller) {
    return sessions_identify(front, token_hash, caller) || accounts_identify(front, token_hash.text, caller);
}

const FrontHooks front_door_hooks = {
    .identify = identify,
    .configure = configure,
    .custom_route = webhook_route_at,

    .ask_start = front_door_ask_start,
    .forward_start = forward_start,
    .find_run_start = run_locator_forward_start,
};
