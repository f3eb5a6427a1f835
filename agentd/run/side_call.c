/* A run makes one side call at a time, and only once it knows what is left of its budget, so calls that start
 * together cannot overspend together. The answer goes on record under the call's key, a failure included, so
 * a resumed run never asks twice. */
#include "agentd/run/side_call.h"

#include "agentd/model/failure.h"
#include "agentd/run/budget.h"
#include "agentd/run/thread.h"
#include "agentd/run/turn.h"
#include "agentd/toolbox/on_offer.h"
#include "lib/base/redact.h"
#include "lib/base/sequence.h"

enum { EARLIER_BYTES = 1500, REQUEST_BYTES = 24000, TOOL_BYTES = 200 };

typedef struct {
    Sequence sequence;
    Run *run;
    char *purpose, *key, *system;
    Model *model;
    bool is_optional;
    History *history;
    ModelOutcome outcome;
    SideAnswer *answer;
    uint64_t started_ms;
} SideCall;

/* A copy that says what the call was for; NULL for NULL. The caller frees it. */
static ModelUsage *with_purpose(const SideCall *call, const ModelUsage *usage) {
    if (!usage)
        return NULL;
    ModelUsage marked = *usage;
    marked.purpose = call->purpose;
    return model_usage_copy(&marked);
}

static void attempt_failed(const ModelRetry *retry, void *self) {
    SideCall *call = self;
    AUTO(ModelUsage) usage = with_purpose(call, retry->usage);
    ModelRetry marked = *retry;
    marked.usage = usage;
    turn_note_retry(call->run, &marked);
}

static void set_answer(SideAnswer *answer, const SideCallRecord *record) {
    *answer = (SideAnswer){xstrdup(json_string_value(record->text) ?: ""), xstrdup(record->fault)};
}

/* A cancel is recorded too, as the call may have cost something. */
static void replied(Error *taken, json_t *nothing, void *self) {
    AUTO(Error) err = taken;
    SideCall *call = self;
    const Message *reply = call->outcome.reply;
    const char *why = err ? err->message : reply->error_message;
    AUTO(json_t) fault = why ? redact_text(why) : NULL;
    AUTO(json_t) text = redact_text(err || reply->error == REPLY_REFUSED ? "" : reply_after_thoughts(reply));
    AUTO(ModelUsage) usage = with_purpose(call, model_outcome_usage(&call->outcome));
    SideCallRecord record = {call->key, text, json_string_value(fault),
                             (int64_t)(clock_monotonic_ms() - call->started_ms), usage};
    run_record(call->run, &(Record){.type = RECORD_SIDE_CALL, .side_call = record});
    budget_count(call->run, usage);
    if (err && failure_of(err) == FAILURE_POLICY) {
        run_stop(call->run, error_copy(err));
        sequence_end(call, MOVE(err), NULL);
        return;
    }
    set_answer(call->answer, &record);
    sequence_end(call, NULL, NULL);
}

static bool is_free(const Run *run, const void *unused) {
    return !run->side_call && !budget_is_awaited(run);
}

static Op *await_turn(void *self) {
    Run *run = ((SideCall *)self)->run;
    if (run->side_call || !budget_is_known(run, run->state.step_index))
        return sequence_repeat(self, run_wait_start(run, is_free, NULL, NEXT(self)));
    return NULL;
}

static Op *ask(void *self) {
    SideCall *call = self;
    Run *run = call->run;
    Error *err = budget_check(run);
    if (err) {
        run_stop(run, error_copy(err));
        return sequence_end(self, err, NULL);
    }
    run->side_call = &call->sequence.op;
    call->started_ms = clock_monotonic_ms();
    ModelTurn turn = turn_defaults(run);
    turn.model = call->model;
    if (text_is(call->model->label, run->pinned->model->label))
        turn.fallback = &run->pinned->fallback;
    else if (call->is_optional)
        turn.patience.retry_ms = patience_for_optional_ms(turn.patience.retry_ms);
    turn.history = call->history;
    turn.system = call->system;
    turn.on_retry = attempt_failed;
    return model_turn_start(&turn, &call->outcome, (Then){&call->sequence.op, replied, call});
}

static void side_call_clear(void *self) {
    SideCall *call = self;
    if (call->run->side_call == &call->sequence.op) {
        call->run->side_call = NULL;
        run_changed(call->run);
    }
    history_free(call->history);
    model_release(call->model);
    model_outcome_clear(&call->outcome);
    free(call->purpose);
    free(call->key);
    free(call->system);
}

Op *side_call_ask_start(Run *run, const SideQuestion *question, SideAnswer *answer, Then then) {
    static Step *const steps[] = {await_turn, ask, NULL};
    AUTO(char) key = xformat("%s %s", question->purpose, question->key ?: "");
    const SideCallRecord *earlier = state_side_call(&run->state, key);
    if (earlier) {
        set_answer(answer, earlier);
        return op_return(NULL, NULL, then);
    }
    SideCall *call = sequence_new(sizeof *call, side_call_clear, then);
    call->run = run;
    call->answer = answer;
    call->key = MOVE(key);
    call->purpose = xstrdup(question->purpose);
    call->system = xstrdup(question->system);
    call->model = model_keep(question->model);
    call->history = history_of_question(json_text(question->text));
    call->is_optional = question->is_optional;
    return sequence_run(call, steps);
}

void side_answer_clear(SideAnswer *answer) {
    free(MOVE(answer->text));
    free(MOVE(answer->fault));
}

json_t *side_answer_object(const SideAnswer *answer) {
    const char *first = strchr(answer->text, '{'), *last = strrchr(answer->text, '}');
    json_t *object = NULL;
    if (first && last > first)
        error_free(json_parse(first, (size_t)(last - first) + 1, &object));
    return object;
}

void side_call_add_shortened(Buf *out, const char *text, size_t limit) {
    size_t length = strlen(text), head = length > limit ? text_cut(text, length, limit / 2) : length;
    buf_add(out, text, head);
    if (head < length)
        buf_printf(out, "\n[…]\n%s", text + text_cut(text, length, length - limit / 2));
}

void side_call_add_earlier(Buf *out, const Run *run) {
    EACH_OF(*thread_earlier(run), message) {
        buf_printf(out, "%s: ", message_role_name((*message)->role));
        side_call_add_shortened(out, json_string_value(message_text(*message)), EARLIER_BYTES);
        buf_puts(out, "\n");
    }
}

void side_call_add_request(Buf *out, const Run *run) {
    AUTO_BUF earlier = {0};
    side_call_add_earlier(&earlier, run);
    if (earlier.length)
        buf_printf(out, "Earlier in the conversation:\n%s\nThe request:\n", earlier.data);
    side_call_add_shortened(out, json_string_value(run->state.start->message) ?: "", REQUEST_BYTES);
}

void side_call_add_tools(Buf *out, Run *run) {
    AUTO(ToolOffers) offers = toolbox_tools_on_offer(run->config->toolbox, turn_tool_view(run));
    EACH_OF(*offers, tool) {
        buf_printf(out, "\n- %s: ", tool->name);
        text_add_excerpt(out, tool->description, TOOL_BYTES);
    }
    if (!offers->count)
        buf_puts(out, " none");
}
