#include "agentd/api/run_reply.h"

#include "agentd/api/event_stream.h"
#include "agentd/run/question.h"
#include "agentd/run/record_pages.h"
#include "agentd/run/registry.h"
#include "agentd/store/store.h"

typedef struct {
    Op op;
    Request *request;
    RunAction *action;
    Run *run;
} Lookup;

Error *request_run_not_found(const Request *request) {
    Error *err = error_new(ERR_NOT_FOUND, "there is no run or question %s", request->params[0]);
    return error_remedy(error_code(err, "run_not_found"), "swarmctl runs");
}

static void looked_up(Error *err, json_t *nothing, void *user) {
    Lookup *lookup = user;
    bool visible = lookup->run && caller_may_see_run(&lookup->request->caller, lookup->run->state.start,
                                                     lookup->run->agent->name);
    if (lookup->run && !visible) {
        AUTO(char) why = xformat("run %s is not theirs to see", lookup->run->trace_id);
        request_note_refusal(lookup->request, why);
    }
    if (!err && !visible)
        err = request_run_not_found(lookup->request);
    if (err || op_stopped(&lookup->op))
        op_finish(&lookup->op, err, NULL);
    else
        lookup->action(lookup->request, lookup->run, THEN(lookup, op_forward));
}

static void lookup_clear(void *self) {
    run_release(((Lookup *)self)->run);
}

Op *request_with_run_start(Request *request, RunAction *action, Then then) {
    static const OpType type = {.size = sizeof(Lookup), .clear = lookup_clear};
    Lookup *lookup = op_new(&type, then);
    lookup->request = request;
    lookup->action = action;
    Id trace_id = request_trace_id(request);
    /* An A2A task shows the message. */
    RunLookup wanted = {.trace_id = trace_id.text, .whole_message = request->route->is_adapter};
    registry_look_up_start(request->agent, &wanted, &lookup->run, THEN(lookup, looked_up));
    return &lookup->op;
}

bool run_has_ended_or_waits(const Run *run, const void *unused) {
    return run->state.status != RUN_RUNNING;
}

void request_cancel_run(const Request *request, Run *run) {
    const RunState *state = &run->state;
    bool has_effect = state->end ? state->running_children > 0 : !state->stop;
    if (request->caller.kind == ALLOW_USER && has_effect)
        request_audit(request, "run.cancel", request->agent->name, run->trace_id, NULL);
    run_stop(run, error_new(ERR_CANCELLED, "cancelled by %s", caller_short_name(&request->caller)));
}

static Error *settle_question(const Request *request, Run *run, const char *id, const json_t *reply) {
    const Question *question = state_open_question(&run->state, id); /* it is closed by the next lines */
    const char *action = question && question->is_approval ? "question.approve" : "question.answer";
    AUTO(json_t) detail =
        json_pack("{s:s*, s:s*, s:O*}", "tool", question ? question->tool : NULL, "host",
                  question ? question->host : NULL, "always", jbool(reply, "always") ? json_true() : NULL);
    if (json_is_false(jget(reply, "approve")))
        action = "question.deny";
    Error *err = question_settle(run, id, reply, request->caller.name);
    if (!err)
        request_audit(request, action, request->agent->name, id, MOVE(detail));
    return err;
}

typedef struct {
    Op op;
    char *id;
    RunPage page;
} PastQuestion;

static void past_question_read(Error *err, json_t *nothing, void *self) {
    PastQuestion *past = self;
    bool was_asked = false;
    EACH_RECORD(&past->page.records, record)
        was_asked = text_is(record->question.question.id, past->id);
    op_finish(&past->op, err ?: question_not_open(past->id, was_asked), NULL);
}

static void past_question_clear(void *self) {
    PastQuestion *past = self;
    free(past->id);
    records_clear(&past->page.records);
}

/* A run's state forgets a question once it is settled, so only the journal tells that from one never asked.
 */
static Op *refuse_past_question_start(Run *run, const char *id, Then then) {
    static const OpType type = {.size = sizeof(PastQuestion), .clear = past_question_clear};
    PastQuestion *past = op_new(&type, then);
    past->id = xstrdup(id);
    size_t index = question_record_index(run, id);
    RecordQuery query = {.from = index, .end = index + 1, .types = RECORD_BIT(RECORD_QUESTION)};
    run_page_start(run, &query, &past->page, THEN(past, past_question_read));
    return &past->op;
}

Op *request_settle_question_start(const Request *request, Run *run, const json_t *reply, Then then) {
    const char *id = request->params[0];
    Error *err = settle_question(request, run, id, reply);
    if (!error_is(err, ERR_NOT_FOUND))
        return err ? op_return(err, NULL, then) : run_reply_object_start(run, run_exists, then);
    error_free(err);
    return refuse_past_question_start(run, id, then);
}

bool run_exists(const Run *run, const void *unused) {
    return true;
}

typedef struct {
    Op op;
    Run *run;
    Watcher watcher;
    RunCondition *ready;
    json_t *object;
    size_t records; /* how many of them the object reflects */
} ObjectReply;

static void reply_check(void *self) {
    ObjectReply *reply = self;
    const Run *run = reply->run;
    if (op_stopped(&reply->op))
        return;
    if (!reply->object && reply->ready(run, NULL)) {
        reply->object = run_object(&run->state);
        reply->records = run->state.record_count;
        if (!run_is_synced(run))
            store_flush(run->agent->store);
    }
    if (reply->object && run->synced >= reply->records)
        op_finish(&reply->op, NULL, MOVE(reply->object));
    else if (store_fault(run->agent->store))
        op_finish(&reply->op,
                  error_wrap(error_copy(store_fault(run->agent->store)), "run %s is held up", run->trace_id),
                  NULL);
}

static void reply_clear(void *self) {
    ObjectReply *reply = self;
    run_unwatch(reply->run, &reply->watcher);
    json_decref(reply->object);
}

Op *run_reply_object_start(Run *run, RunCondition *ready, Then then) {
    static const OpType type = {.size = sizeof(ObjectReply), .clear = reply_clear};
    ObjectReply *reply = op_new(&type, then);
    reply->run = run;
    reply->ready = ready;
    run_watch(run, &reply->watcher, reply_check, reply);
    reply_check(reply);
    return &reply->op;
}

Op *run_reply_events_start(Request *request, Run *run, bool whole_tree, Then then) {
    StreamFormat format = {.after = exchange_header(request->exchange, "Last-Event-ID"),
                           .whole_tree = whole_tree};
    return event_stream_start(request, run, &format, then);
}
