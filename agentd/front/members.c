#include "agentd/front/members.h"

#include "agentd/run/config.h"
#include "lib/net/url.h"

const json_t *members(void) {
    return jget(config_current()->spec, "agents");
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

Op *members_ask_start(const HttpRequest *request, Then then) {
    static const OpType type = {.size = sizeof(Survey), .clear = survey_clear};
    Survey *survey = op_new(&type, then);
    survey->answers = json_object();
    survey->pending = json_object_size(members()) + 1;
    EACH_MEMBER(members(), name, member) {
        Asked *asked = xalloc(sizeof *asked);
        *asked = (Asked){survey, json_object()};
        jset(survey->answers, name, asked->answer);
        HttpRequest addressed = *request;
        AUTO(char) url = member_address(member, &addressed);
        http_json_start(&addressed, (Then){&survey->op, answered, asked});
    }
    count_one(survey);
    return &survey->op;
}
