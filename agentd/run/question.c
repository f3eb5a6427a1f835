#include "agentd/run/question.h"

#include "agentd/run/calls.h"
#include "agentd/run/run.h"
#include "agentd/store/journal.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"
#include "lib/net/http_client.h"

enum { NOTIFY_TIMEOUT_MS = 10000 };

/* The same when a call is run again, so that it finds what it asked before. Its approval is number 0. */
static char *key_of(const Run *run, size_t call, unsigned number) {
    return xformat("%zu.%zu.%u", run->state.reply_place, call, number);
}

typedef struct {
    Op op;
    Run *run;
    size_t place;
    char *url;
    json_t *body;
} Notice;

static void notified(Error *err, json_t *reply, void *user) {
    Notice *notice = user;
    Error *failure = err ?: http_error(reply);
    if (failure && !op_stopped(&notice->op))
        log_warn(notice->run->trace_id, "tell notify_url of a question: %s", failure->message);
    json_decref(reply);
    op_finish(&notice->op, failure, NULL);
}

static void post_notice(Error *err, json_t *nothing, void *user) {
    Notice *notice = user;
    error_free(err);
    HttpRequest request = {.url = notice->url, .json = notice->body, .timeout_ms = NOTIFY_TIMEOUT_MS};
    http_start(&request, THEN(notice, notified));
}

static void notice_clear(void *self) {
    Notice *notice = self;
    free(notice->url);
    json_decref(notice->body);
}

static void notify(Run *run, const char *url, const json_t *question, size_t place) {
    static const OpType type = {.size = sizeof(Notice), .clear = notice_clear};
    Notice *notice = op_new(&type, (Then){.parent = &run->op});
    notice->run = run;
    notice->place = place;
    notice->url = xstrdup(url);
    notice->body = json_pack("{s:s, s:I, s:O}", "thread_id", state_thread_id(&run->state), "step_index",
                             (json_int_t)run->state.turns, "args", jget(question, "arguments"));
    json_object_update(notice->body, (json_t *)question);
    run_wait_start(run, run_has_synced, &notice->place, THEN(notice, post_notice));
}

static void ask(Run *run, const char *key, const char *tool, const json_t *arguments, const json_t *details) {
    size_t place = json_array_size(run->state.records);
    AUTO(json_t) question =
        json_pack("{s:o, s:s, s:s, s:s, s:s, s:O}", "id", json_textf("%s-%zu", run->trace_id, place), "kind",
                  details ? "input" : "approval", "agent", config_agent_name(), "trace_id", run->trace_id,
                  "tool", tool, "arguments", arguments);
    json_object_update_missing(question, (json_t *)details);
    AUTO(json_t) shown = redact_json(question);
    log_info(run->trace_id, "tool %s waits for a person: question %s", tool, jstr(question, "id"));
    run_append(run, RECORD("question", "s:s, s:O", "key", key, "question", shown));
    const char *url = json_string_value(config_policy("notify_url"));
    if (url)
        notify(run, url, shown, place);
}

const json_t *question_approval(const Run *run, size_t call) {
    AUTO(char) key = run->state.asked ? key_of(run, call, 0) : NULL;
    return jget(run->state.asked, key);
}

void question_ask_approval(Run *run, size_t call, const char *tool, const json_t *arguments) {
    AUTO(char) key = key_of(run, call, 0);
    ask(run, key, tool, arguments, NULL);
}

Error *question_refusal(const json_t *answer, const char *what) {
    const char *reason = jstr(answer, "reason");
    return text_is_blank(reason) ? error_new(ERR_FORBIDDEN, "%s", what)
                                 : error_new(ERR_FORBIDDEN, "%s. Their reason: %s", what, reason);
}

typedef struct {
    Op op;
    Run *run;
    char *key;
} Asking;

const json_t *question_answer(const Run *run, const char *key) {
    return jget(jget(run->state.asked, key), "answer");
}

static bool is_answered(const Run *run, const void *key) {
    return question_answer(run, key);
}

static void answered(Error *err, json_t *nothing, void *user) {
    Asking *asking = user;
    const json_t *answer = question_answer(asking->run, asking->key);
    if (!err && !jget(answer, "answer"))
        err = question_refusal(answer, "the user declined to answer");
    op_finish(&asking->op, err, err ? NULL : json_incref(jget(answer, "answer")));
}

static void asking_clear(void *self) {
    free(((Asking *)self)->key);
}

Op *question_ask_start(const ToolCall *call, const json_t *question, Then then) {
    static const OpType type = {.size = sizeof(Asking), .clear = asking_clear};
    Asking *asking = op_new(&type, then);
    Run *run = asking->run = call->run;
    asking->key = key_of(run, call_index(call), call_count_question(call));
    if (!op_stopped(&asking->op) && !jget(run->state.asked, asking->key))
        ask(run, asking->key, jstr(json_array_get(run->state.calls, call_index(call)), "name"),
            call->arguments, question);
    run_wait_start(run, is_answered, asking->key, THEN(asking, answered));
    return &asking->op;
}

/* `fields` may be NULL. */
static void record_answer(Run *run, const char *key, const json_t *fields) {
    json_t *record = RECORD("answer", "s:s, s:O", "key", key, "id",
                            jget(jget(jget(run->state.asked, key), "question"), "id"));
    json_object_update(record, (json_t *)fields);
    run_append(run, record);
}

void question_ask_for(Run *run, const Child *child, const char *key, const char *message) {
    if (jget(run->state.asked, key))
        return;
    AUTO(json_t) arguments = json_object();
    AUTO(json_t) details = json_pack("{s:o}", "message", json_text(message));
    ask(run, key, child->agent, arguments, details);
}

void question_withdraw(Run *run, const char *key) {
    if (jget(run->state.asked, key) && !question_answer(run, key))
        record_answer(run, key, NULL);
}

void questions_withdraw(Run *run, size_t call) {
    if (!json_object_size(run->state.questions))
        return;
    AUTO(char) prefix = xformat("%zu.%zu.", run->state.reply_place, call);
    EACH_MEMBER(run->state.asked, key, asked)
        if (text_after(key, prefix) && !jget(asked, "answer"))
            record_answer(run, key, NULL);
}

json_t *question_scope(const Run *run) {
    const json_t *accepted = run->state.accepted;
    return json_incref(jget(accepted, "scope"))
               ?: json_textf("%s\n%s\n%s", config_agent_name(), jstr(accepted, "caller"),
                             state_thread_id(&run->state));
}

Op *question_grant_start(const Run *run, const char *tool, Then then) {
    AUTO(json_t) scope = question_scope(run);
    return journal_query_start(then, "SELECT 1 FROM grants WHERE scope = ? AND tool = ?", "ss",
                               json_string_value(scope), tool);
}

static void approve_always(Run *run, const char *tool, const json_t *fields) {
    AUTO(json_t) scope = question_scope(run);
    journal_write("INSERT OR IGNORE INTO grants VALUES (?, ?, ?)", "ssi", json_string_value(scope), tool,
                  run->number);
    EACH_MEMBER(run->state.asked, key, asked) {
        const json_t *question = jget(asked, "question");
        if (!jget(asked, "answer") && jstr_is(question, "kind", "approval") &&
            jstr_is(question, "tool", tool))
            record_answer(run, key, fields);
    }
}

static Error *check_reply(const json_t *question, const json_t *reply) {
    const json_t *approve = jget(reply, "approve");
    const char *id = jstr(question, "id");
    if (jstr_is(question, "kind", "approval") && !json_is_boolean(approve))
        return error_remedy(error_new(ERR_INVALID, "this question takes \"approve\": true or false"),
                            "swarmctl approve %s, or swarmctl deny %s", id, id);
    if (jstr_is(question, "kind", "input") && !jget(reply, "answer") && !json_is_false(approve))
        return error_remedy(
            error_new(ERR_INVALID, "this question takes an \"answer\", or \"approve\": false"),
            "swarmctl answer %s TEXT, or swarmctl deny %s", id, id);
    return NULL;
}

static const char *key_of_id(const Run *run, const char *id) {
    EACH_MEMBER(run->state.asked, key, asked)
        if (jstr_is(jget(asked, "question"), "id", id))
            return key;
    return NULL;
}

Error *question_settle(Run *run, const char *id, const json_t *reply, const char *by) {
    const char *key = key_of_id(run, id);
    if (!key)
        return error_new(ERR_NOT_FOUND, "there is no question %s", id);
    if (question_answer(run, key) || run->state.stopping)
        return error_code(error_new(ERR_CONFLICT, "question %s is already settled", id), "already_settled");
    const json_t *question = jget(jget(run->state.asked, key), "question");
    Error *err = check_reply(question, reply);
    if (err)
        return err;
    bool declined = json_is_false(jget(reply, "approve")),
         is_approval = jstr_is(question, "kind", "approval");
    AUTO(json_t) fields = json_pack("{s:s, s:b}", "by", by, "approve", !declined);
    jset(fields, "reason", json_text(jstr(reply, "reason")));
    jset(fields, "answer", declined || is_approval ? NULL : json_incref(jget(reply, "answer")));
    log_info(run->trace_id, "question %s %s by %s", id, declined ? "refused" : "answered", by);
    if (is_approval && !declined && jbool(reply, "always"))
        approve_always(run, jstr(question, "tool"), fields);
    else
        record_answer(run, key, fields);
    return NULL;
}
