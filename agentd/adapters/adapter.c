#include "agentd/adapters/adapter.h"

#include "agentd/api/answer.h"
#include "agentd/api/invocation.h"
#include "agentd/api/router.h"
#include "agentd/front/members.h"
#include "agentd/front/relay.h"
#include "lib/net/url.h"

enum { STATUS_TIMEOUT_MS = 2000, SETTLE_TIMEOUT_MS = 10000, MAX_ANSWERS = 1000 };

bool adapter_offers_choice(const Request *request) {
    return router_is_front() && !request->names_agent && !request->other_agent;
}

const char *adapter_agent(const Request *request) {
    return request->other_agent ?: config_agent_name();
}

Error *adapter_choose_agent(Request *request, const char *name) {
    if (name && adapter_offers_choice(request) && !text_is(name, config_agent_name()))
        request->other_agent = xstrdup(name);
    Error *err = caller_check_agent(&request->caller, adapter_agent(request));
    if (!err && request->other_agent && !jget(members(), request->other_agent))
        err = members_unknown(&request->caller, request->other_agent);
    return err;
}

typedef struct {
    Op op;
    json_t *names;
} Listing;

/* An agent that is down is listed all the same, so that a client's list outlasts a restart. */
static void statuses_arrived(Error *err, json_t *statuses, void *user) {
    Listing *listing = user;
    json_t *agents = json_array();
    EACH_ITEM(listing->names, name) {
        const char *text = json_string_value(name);
        const json_t *about = text_is(text, config_agent_name()) ? config_current()->spec
                                                                 : jget(jget(statuses, text), "result");
        json_array_append_new(
            agents, json_pack("{s:O, s:O*}", "name", name, "description", jget(about, "description")));
    }
    json_decref(statuses);
    op_finish(&listing->op, err, agents);
}

static void listing_clear(void *self) {
    json_decref(((Listing *)self)->names);
}

Op *adapter_agents_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Listing), .clear = listing_clear};
    Error *err = adapter_offers_choice(request) ? NULL : adapter_choose_agent(request, NULL);
    if (err)
        return op_return(err, NULL, then);
    Listing *listing = op_new(&type, then);
    listing->names = adapter_offers_choice(request) ? members_usable_by(&request->caller)
                                                    : json_pack("[s]", adapter_agent(request));
    members_ask_for_start(&request->caller, &(HttpRequest){.url = "/status", .timeout_ms = STATUS_TIMEOUT_MS},
                          THEN(listing, statuses_arrived));
    return &listing->op;
}

/* The request as a route for one run would have got it. */
typedef struct {
    Op op;
    Request request;
    json_t *value; /* a reply, or answers */
    Run **out;
} Errand;

static void errand_clear(void *self) {
    Errand *errand = self;
    free(errand->request.params[0]);
    json_decref(errand->value);
}

static Errand *errand_new(const Request *request, const char *id, const json_t *value, Then then) {
    static const OpType type = {.size = sizeof(Errand), .clear = errand_clear};
    Errand *errand = op_new(&type, then);
    errand->request = *request;
    errand->request.params[0] = xstrdup(id);
    errand->value = json_share(value);
    return errand;
}

static Op *settle_here(Request *request, Run *run, Then then) {
    const Errand *errand = (Errand *)((char *)request - offsetof(Errand, request));
    Error *err = answer_question(request, run, request->params[0], errand->value);
    return err ? op_return(err, NULL, then) : answer_object_start(run, run_exists, then);
}

static void members_answered(Error *err, json_t *answers, void *user) {
    Errand *errand = user;
    AUTO(json_t) owned = answers;
    const json_t *refusal = NULL;
    EACH_MEMBER(answers, name, answer) {
        const json_t *error = jget(answer, "error");
        if (!error || jstr_is(error, "code", "already_settled")) {
            op_finish(&errand->op, err, NULL);
            return;
        }
        if (!jstr_is(error, "code", "run_not_found") && !jstr_is(refusal, "code", "invalid"))
            refusal = error;
    }
    ErrorKind kind = jstr_is(refusal, "code", "invalid")     ? ERR_INVALID
                     : jstr_is(refusal, "code", "not_found") ? ERR_NOT_FOUND
                                                             : ERR_UNAVAILABLE;
    if (!err && refusal)
        err = error_from_json(kind, refusal);
    op_finish(&errand->op,
              err ?: error_new(ERR_NOT_FOUND, "there is no question %s", errand->request.params[0]), NULL);
}

/* Every agent is asked: a person's tree may reach agents that they cannot call themselves. */
static void tried_here(Error *err, json_t *run, void *user) {
    Errand *errand = user;
    AUTO(Error) why = err;
    json_decref(run);
    if (!why || text_is(why->code, "already_settled")) {
        op_finish(&errand->op, NULL, NULL);
    } else if (!text_is(why->code, "run_not_found") || !*request_trace_id(&errand->request).text) {
        op_finish(&errand->op, MOVE(why), NULL);
    } else {
        AUTO(char) id = url_escape(errand->request.params[0]);
        AUTO(char) path = xformat("/questions/%s", id);
        AUTO(json_t) headers = caller_relay_headers(&errand->request.caller);
        HttpRequest post = {
            .url = path, .headers = headers, .json = errand->value, .timeout_ms = SETTLE_TIMEOUT_MS};
        members_ask_start(&post, THEN(errand, members_answered));
    }
}

Op *adapter_settle_start(Request *request, const json_t *answers, Then then) {
    if (json_object_size(answers) > MAX_ANSWERS)
        return op_return(error_new(ERR_INVALID, "one request takes at most %d answers", MAX_ANSWERS), NULL,
                         then);
    if (!router_is_front() || !json_object_size(answers))
        return op_return(NULL, NULL, then);
    Op *all = op_all(false, then);
    EACH_MEMBER(answers, id, reply) {
        Errand *errand = errand_new(request, id, reply, op_all_slot(all));
        answer_with_run_start(&errand->request, settle_here, THEN(errand, tried_here));
    }
    return all;
}

/* A child's answer takes a moment to come up the tree; until then the run would seem to wait still. */
static bool has_heard(const Run *run, const void *answers) {
    EACH_MEMBER(run->state.stopping || run->state.ended ? NULL : answers, id, reply)
        if (jget(run->state.questions, id))
            return false;
    return true;
}

static Op *rejoin(Request *request, Run *run, Then then) {
    const Errand *errand = (Errand *)((char *)request - offsetof(Errand, request));
    *errand->out = run_keep(run);
    return run_wait_start(run, has_heard, errand->value, then);
}

typedef struct {
    Op op;
    Request *request;
    json_t *answers, *body;
    char *trace_id, *key;
    Run **out;
} Entering;

static Op *go_in(Request *request, const AdapterRequest *wanted_run, Run **out, Then then) {
    if (request->other_agent)
        return relay_start(request, request->other_agent, then);
    buf_clear(exchange_body(request->exchange));
    if (!wanted_run->trace_id)
        return invocation_start(request, wanted_run->body,
                                wanted_run->key ?: exchange_header(request->exchange, "Idempotency-Key"), out,
                                then);
    Errand *errand = errand_new(request, wanted_run->trace_id, wanted_run->answers, then);
    errand->out = out;
    answer_with_run_start(&errand->request, rejoin, THEN(errand, op_forward));
    return &errand->op;
}

static void settled(Error *err, json_t *nothing, void *user) {
    Entering *self = user;
    json_decref(nothing);
    if (err || op_stopped(&self->op))
        op_finish(&self->op, err, NULL);
    else
        go_in(self->request, &(AdapterRequest){self->answers, self->trace_id, self->body, self->key},
              self->out, THEN(self, op_forward));
}

static void entering_clear(void *user) {
    Entering *self = user;
    json_decref(self->answers);
    json_decref(self->body);
    free(self->trace_id);
    free(self->key);
}

Op *adapter_enter_start(Request *request, const AdapterRequest *wanted_run, Run **out, Then then) {
    static const OpType type = {.size = sizeof(Entering), .clear = entering_clear};
    if (!json_object_size(wanted_run->answers))
        return go_in(request, wanted_run, out, then);
    Entering *self = op_new(&type, then);
    self->request = request;
    self->answers = json_share(wanted_run->answers);
    self->body = json_share(wanted_run->body);
    self->trace_id = xstrdup(wanted_run->trace_id);
    self->key = xstrdup(wanted_run->key);
    self->out = out;
    adapter_settle_start(request, self->answers, THEN(self, settled));
    return &self->op;
}

/* A daemon that stops hangs up too, but its runs are no longer live by then. */
void adapter_abandon(const Request *request, Run *run) {
    if (run && run->is_live && !run->state.ended)
        answer_cancel(request, run);
}

char *adapter_question_text(const json_t *question) {
    AUTO_BUF raw = {0};
    if (jstr_is(question, "kind", "approval")) {
        buf_printf(&raw, "%s wants to call %s with ", jstr(question, "agent"), jstr(question, "tool"));
        buf_json(&raw, jget(question, "arguments") ?: json_null());
    } else {
        buf_printf(&raw, "%s asks: %s", jstr(question, "agent"), jstr_or(question, "message", ""));
    }
    Buf text = {0};
    text_add_spelled_out(&text, raw.data, raw.length);
    return buf_take(&text);
}

/* As an indented block, which nothing in a model's text can break out of. */
void adapter_explain_question(Buf *out, const json_t *question) {
    AUTO(char) text = adapter_question_text(question);
    const char *id = jstr(question, "id");
    buf_puts(out, "The run waits for a person:\n\n");
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        buf_printf(out, "    %s\n", line);
    if (jstr_is(question, "kind", "approval"))
        buf_printf(out, "\nDecide in the dashboard, or with `swarmctl approve %s` or `swarmctl deny %s`.", id,
                   id);
    else
        buf_printf(out, "\nAnswer in the dashboard, or with `swarmctl answer %s TEXT`.", id);
}

Error *adapter_failure(const json_t *run) {
    if (!jstr_is(run, "status", "waiting"))
        return error_wrap(error_from_json(ERR_FAILED, jget(run, "error")), "run %s of %s did not complete",
                          jstr(run, "trace_id"), jstr(run, "agent"));
    AUTO_BUF text = {0};
    EACH_ITEM(jget(run, "questions"), question) {
        adapter_explain_question(&text, question);
        buf_puts(&text, "\n\n");
    }
    return error_code(error_new(ERR_WAITING, "%sIt then goes on by itself, as run %s in thread %s.",
                                buf_text(&text), jstr(run, "trace_id"), jstr(run, "thread_id")),
                      "waiting");
}
