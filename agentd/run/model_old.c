/* Old: the JSON forms, until their last callers have moved. */
#define KEEP_NEW_NAMES
#include "agentd/model/client.h"
#include "agentd/model/model.h"
#include "agentd/run/agent.h"
#include "agentd/run/remote/endpoint.h"
#include "agentd/run/side_call.h"
#include "agentd/run/thread.h"

void thread_forget_all(void) {
    if (agent_temporary() && agent_temporary()->threads)
        threads_forget_idle(agent_temporary()->threads);
}

const json_t *thread_earlier_messages(const Run *run) {
    static json_t *some;
    return thread_earlier(run)->count ? some = some ?: json_pack("[b]", true) : NULL;
}

static Model *typed(const json_t *json) {
    Model *model = NULL;
    if (model_from_json(json, &model))
        abort();
    return model;
}

const Protocol *protocol_of(const json_t *model) {
    return protocol_named(jstr(model, "protocol"));
}

json_t *endpoint_key_headers(const json_t *json, const Protocol *protocol) {
    AUTO(Model) model = typed(json);
    return endpoint_auth_headers(model);
}

json_t *usage_of(const json_t *json, const Tokens *tokens) {
    AUTO(Model) model = typed(json);
    ModelUsage usage = model_usage_of(model, tokens);
    return model_usage_to_json(&usage);
}

void old_history_add(History *history, const json_t *json) {
    AUTO(Message) message = message_from_json(json);
    history_add(history, message);
}

typedef struct {
    Op op;
    Model *model;
    ModelOutcome outcome;
    SideAnswer answer;
    RemoteEndpoint endpoint;
    void (*on_retry)(const json_t *retry, void *user);
} Old;

static void old_clear(void *self) {
    Old *old = self;
    model_release(old->model);
    model_outcome_clear(&old->outcome);
    side_answer_clear(&old->answer);
    remote_endpoint_clear(&old->endpoint);
}

static const OpType old_type = {.size = sizeof(Old), .clear = old_clear};

static void retried(const ModelRetry *retry, void *self) {
    Old *old = self;
    AUTO(json_t) json = json_pack("{s:o*}", "usage", model_usage_to_json(retry->usage));
    old->on_retry(json, old->op.then.user);
}

static void turned(Error *err, json_t *nothing, void *self) {
    Old *old = self;
    op_finish(&old->op, err,
              err ? json_pack("{s:o*}", "usage", model_usage_to_json(old->outcome.lost))
                  : message_to_json(old->outcome.reply));
}

Op *old_model_turn_start(const OldModelTurn *given, Then then) {
    Old *old = op_new(&old_type, then);
    old->model = typed(given->model);
    old->on_retry = given->on_retry;
    ModelTurn turn = {agent_temporary()->models,
                      given->agent,
                      NULL,
                      old->model,
                      given->history,
                      given->system,
                      .idle_ms = jint(jget(given->settings, "limits"), "model_idle_timeout_ms"),
                      .on_retry = retried};
    model_turn_start(&turn, &old->outcome, THEN(old, turned));
    return &old->op;
}

static void answered(Error *err, json_t *nothing, void *self) {
    Old *old = self;
    op_finish(&old->op, err,
              err ? NULL : json_pack("{s:s, s:s*}", "text", old->answer.text, "fault", old->answer.fault));
}

Op *side_call_start(Run *run, const SideCall *call, Then then) {
    Old *old = op_new(&old_type, then);
    old->model = typed(call->model);
    side_call_ask_start(run,
                        &(SideQuestion){call->purpose, call->key, old->model, call->system, call->question},
                        &old->answer, THEN(old, answered));
    return &old->op;
}

json_t *side_call_object(const json_t *answer) {
    return side_answer_object(&(SideAnswer){.text = (char *)jstr_or(answer, "text", "")});
}

static void found(Error *err, json_t *nothing, void *self) {
    Old *old = self;
    json_t *skills = json_array();
    EACH_OF(old->endpoint.skills, skill)
    json_array_append_new(skills,
                          json_pack("{s:s, s:s}", "name", skill->name, "description", skill->description));
    op_finish(&old->op, err, json_pack("{s:{s:o}}", "card", "skills", skills));
}

Op *endpoint_find_start(const json_t *remote, Then then) {
    Old *old = op_new(&old_type, then);
    remote_endpoint_find_start((RemoteAddress){jstr_or(remote, "url", ""), jget(remote, "headers")},
                               &old->endpoint, THEN(old, found));
    return &old->op;
}
