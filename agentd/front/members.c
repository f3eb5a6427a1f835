#include "agentd/front/members.h"

#include "agentd/run/config.h"
#include "lib/net/url.h"

const json_t *members(void) {
    return jget(config_current()->spec, "agents");
}

json_t *members_usable_by(const Caller *caller) {
    json_t *names = json_array();
    if (caller_may_use(caller, config_agent_name()))
        json_array_append_new(names, json_string(config_agent_name()));
    EACH_MEMBER(members(), name, member)
        if (caller_may_use(caller, name))
            json_array_append_new(names, json_string(name));
    return names;
}

Error *members_unknown(const Caller *caller, const char *name) {
    AUTO(json_t) usable = members_usable_by(caller);
    AUTO(char) names = text_list(usable);
    return error_new(ERR_NOT_FOUND, "there is no agent \"%s\"; the agents are %s", name, names);
}

char *member_address(const json_t *member, HttpRequest *request) {
    char *url = url_join(jstr(member, "url"), request->url);
    request->url = url;
    request->bearer = jstr(member, "token");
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

Op *members_ask_for_start(const Caller *caller, const HttpRequest *request, Then then) {
    static const OpType type = {.size = sizeof(Survey), .clear = survey_clear};
    Survey *survey = op_new(&type, then);
    survey->answers = json_object();
    survey->pending = 1;
    AUTO(json_t) headers = caller ? caller_relay_headers(caller) : json_object();
    json_object_update_missing(headers, (json_t *)request->headers);
    EACH_MEMBER(members(), name, member) {
        if (caller && !caller_may_use(caller, name))
            continue;
        survey->pending++;
        Asked *asked = xalloc(sizeof *asked);
        *asked = (Asked){survey, json_object()};
        jset(survey->answers, name, asked->answer);
        HttpRequest addressed = *request;
        addressed.headers = headers;
        AUTO(char) url = member_address(member, &addressed);
        http_json_start(&addressed, (Then){&survey->op, answered, asked});
    }
    count_one(survey);
    return &survey->op;
}

Op *members_ask_start(const HttpRequest *request, Then then) {
    return members_ask_for_start(NULL, request, then);
}
