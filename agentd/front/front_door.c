#include "agentd/front/front_door.h"

#include "agentd/front/accounts.h"
#include "agentd/front/forward.h"
#include "agentd/front/prune.h"
#include "agentd/front/run_locator.h"
#include "agentd/front/sessions.h"
#include "agentd/front/webhooks.h"
#include "lib/net/url.h"

Op *front_door_open_start(FrontDoor *front, int listener_fd, Then then) {
    Op *all = op_all(false, then);
    accounts_load_start(front, op_all_slot(all));
    sessions_load_start(front, listener_fd, op_all_slot(all));
    return all;
}

void front_door_configure(FrontDoor *front, const json_t *spec) {
    AUTO(json_t) replaced = front->spec;
    front->spec = json_share(spec);
    prune_set_retention(front, (uint64_t)jint(jget(spec, "settings"), "retention_ms"));
}

void front_door_halt(FrontDoor *front) {
    prune_set_retention(front, 0);
}

const char *front_door_first_agent(const FrontDoor *front) {
    return jstr(front->spec, "name");
}

bool front_door_hosts(const FrontDoor *front, const char *agent) {
    return text_is(agent, front_door_first_agent(front)) && !front_door_forwards_to(front, agent);
}

bool front_door_forwards_to(const FrontDoor *front, const char *agent) {
    return jget(jget(front->spec, "agents"), agent);
}

static json_t *other_agents(const FrontDoor *front) {
    json_t *names = json_array();
    EACH_MEMBER(jget(front->spec, "agents"), name, agent)
        json_array_append_new(names, json_string(name));
    return names;
}

json_t *front_door_usable_agents(const FrontDoor *front, const Caller *caller) {
    json_t *names = json_array();
    const char *first = front_door_first_agent(front);
    if (front_door_hosts(front, first) && caller_may_use(caller, first))
        json_array_append_new(names, json_string(first));
    EACH_MEMBER(jget(front->spec, "agents"), name, agent)
        if (caller_may_use(caller, name))
            json_array_append_new(names, json_string(name));
    return names;
}

Error *front_door_unknown_agent(const FrontDoor *front, const Caller *caller, const char *name) {
    AUTO(json_t) usable = front_door_usable_agents(front, caller);
    AUTO(char) names = text_list(usable);
    return error_new(ERR_NOT_FOUND, "there is no agent \"%s\"; the agents are %s", name, names);
}

char *front_door_address(const FrontDoor *front, const char *agent, HttpRequest *request) {
    const json_t *address = jget(jget(front->spec, "agents"), agent);
    if (!address)
        return NULL;
    char *url = url_join(jstr(address, "url"), request->url);
    request->url = url;
    request->bearer = jstr(address, "token");
    request->reach = REACH_SWARM;
    return url;
}

typedef struct {
    Op op;
    json_t *answers;
    size_t pending;
} Survey;

typedef struct {
    Survey *survey;
    json_t *answer;
} Asked;

static void count_one(Survey *survey) {
    if (!--survey->pending)
        op_finish(&survey->op, NULL, json_incref(survey->answers));
}

static void answered(Error *err, json_t *result, void *user) {
    Asked *asked = user;
    jset(asked->answer, "result", result);
    jset(asked->answer, "error", err ? error_to_json(err) : NULL);
    error_free(err);
    count_one(asked->survey);
    free(asked);
}

static void survey_clear(void *self) {
    json_decref(((Survey *)self)->answers);
}

Op *front_door_ask_start(const FrontDoor *front, const Caller *caller, const HttpRequest *request,
                         Then then) {
    static const OpType type = {.size = sizeof(Survey), .clear = survey_clear};
    Survey *survey = op_new(&type, then);
    survey->answers = json_object();
    survey->pending = 1;
    AUTO(json_t) headers = caller ? caller_forward_headers(caller) : json_object();
    json_object_update_missing(headers, (json_t *)request->headers);
    EACH_MEMBER(jget(front->spec, "agents"), name, agent) {
        if (caller && !caller_may_use(caller, name))
            continue;
        survey->pending++;
        Asked *asked = xalloc(sizeof *asked);
        *asked = (Asked){survey, json_object()};
        jset(survey->answers, name, asked->answer);
        HttpRequest addressed = *request;
        addressed.headers = headers;
        AUTO(char) url = front_door_address(front, name, &addressed);
        http_json_start(&addressed, (Then){&survey->op, answered, asked});
    }
    count_one(survey);
    return &survey->op;
}

static bool identify(const FrontDoor *front, Id token_hash, Caller *caller) {
    return sessions_identify(front, token_hash, caller) || accounts_identify(front, token_hash.text, caller);
}

static const Route *custom_route(const FrontDoor *front, const char *path) {
    return webhook_route_at(path);
}

const FrontHooks front_door_hooks = {
    .identify = identify,
    .may_use = accounts_may_use,
    .custom_route = custom_route,
    .other_agents = other_agents,
    .address = front_door_address,
    .ask_start = front_door_ask_start,
    .forward_start = forward_start,
    .find_run_start = run_locator_forward_start,
};
