/* If the provider refuses something that can be left out, or the reply is no answer, the next request is a
 * changed one and needs no wait. Each kind of change is bounded, so they always end. The history is never
 * changed here: a compaction is given back like a reply. */
#include "agentd/model/ask.h"

#include "agentd/model/client.h"
#include "agentd/model/compaction.h"
#include "agentd/model/failure.h"
#include "agentd/model/output.h"
#include "agentd/model/tokens.h"
#include "agentd/model/window.h"

enum {
    UNUSABLE_RETRIES = 2, /* each is paid for in full */
    IDLE_MS = 10 * 60000,
    LOCAL_IDLE_MS = 60 * 60000, /* it may be loading, or serving a queue one request at a time */
    DEFAULT_WINDOW = 128000,
    DEFAULT_REPLY = 8192,
    OVERFLOW_LIMIT_FLOOR = 128,
};

static const char reminder[] =
    "Your reply could not be used: it was empty or unfinished, or held a tool call as text. Make the call "
    "through the tool interface, or answer in words. To quote a call, explain it and put it in a code block.";

typedef struct {
    Op op;
    Ask *ask;
    const AttemptListener *listener;
    ModelOutcome *outcome;
    Fit fit;
    Prompt prompt;
    History *summary_request; /* while compacting */
    AttemptOutcome attempt;
} Request;

/* Changes the next request so that it avoids this failure, if there is a way. */
static bool change_request(const Request *request, const Error *err) {
    Ask *ask = request->ask;
    if (failure_of(err) == FAILURE_UNUSABLE)
        return ask->unusable_replies++ < UNUSABLE_RETRIES;
    if (failure_of(err) == FAILURE_OVERFLOW) {
        int64_t tried = request->summary_request ? request->prompt.tokens : request->fit.flexible;
        ask->limits.overflow_limit = MIN(tried, ask->limits.overflow_limit ?: tried) / 2;
        return ask->limits.overflow_limit >= OVERFLOW_LIMIT_FLOOR;
    }
    /* Signed reasoning is bound to the key, the tools and the messages before it, and all can change. */
    if (failure_blames(err,
                       WORDS("signature", "thinking", "reasoning", "encrypted", "different conversation")) &&
        prompt_has_native(&request->prompt))
        return ask->drops_native = true;
    if (failure_blames(err, WORDS("schema", "format", "output_config", "mime type")) &&
        request->prompt.setup.output)
        return ask->drops_schema = true;
    return false;
}

static Error *with_remedy(const Model *model, Error *err, int64_t asked_ms) {
    if (err->remedy)
        return err;
    if (failure_of(err) == FAILURE_KEY && model->key_name)
        return error_remedy(err, "check %s, then run swarmctl up again", model->key_name);
    if (failure_of(err) == FAILURE_KEY && model->withheld_key)
        return error_remedy(err, "no key was sent; to send yours to this base_url, add token_key: %s",
                            model->withheld_key);
    if (failure_of(err) == FAILURE_OVERFLOW)
        return error_remedy(err, "shorten the message, give the agent fewer tools, or %s",
                            text_is(model->probe, "ollama") ? "raise Ollama's OLLAMA_CONTEXT_LENGTH"
                                                            : "use a model with a larger context");
    if (text_is(err->code, "idle_timeout"))
        return error_remedy(err, "for a slow model, raise limits.model_idle_timeout");
    if (err->kind == ERR_UNAVAILABLE)
        return error_remedy(err, "check that %s is running and can be reached", model->base_url);
    if (asked_ms > 0)
        return error_remedy(err, "the provider asks for a wait of %s",
                            duration_text((uint64_t)asked_ms).text);
    return err;
}

/* Takes `err`. */
static void fail(Request *request, Error *err) {
    const Ask *ask = request->ask;
    op_finish(&request->op, with_remedy(ask->model, err, ask->failed.asked_ms), NULL);
}

static void attempted(Error *err, json_t *nothing, void *user) {
    Request *request = user;
    const AttemptOutcome *attempt = &request->attempt;
    ModelOutcome *outcome = request->outcome;
    AUTO(Message) reply = attempt->reply;
    outcome->lost = attempt->lost;
    if (!err && request->summary_request)
        err = compaction_check(reply);
    if (reply && (err || op_stopped(&request->op)))
        outcome->lost = MOVE(reply->usage); /* it is paid for, though it goes unused */
    if (err) {
        request->ask->failed = (FailedRequest){attempt->wait_ms, attempt->had_response, attempt->had_body,
                                               .is_resent = change_request(request, err)};
        fail(request, err);
        return;
    }
    if (request->summary_request)
        outcome->reply = compaction_message(request->ask->turn->history, &request->fit, reply);
    else
        outcome->reply = MOVE(reply);
    op_finish(&request->op, NULL, NULL);
}

static Error *prepare_prompt(Request *request) {
    Ask *ask = request->ask;
    const ModelTurn *turn = ask->turn;
    bool has_tools = turn->tools != NULL;
    bool enforces =
        turn->output && !ask->drops_schema && output_can_be_enforced(turn->output, ask->model, has_tools);
    RequestSetup setup = {ask->model, turn->tools, enforces ? turn->output : NULL,
                          .has_calls = !has_tools && turn->history->call_ids.table};
    const Endpoint *endpoint = endpoint_for(&turn->client->endpoints, &setup);
    ask->limits.fixed = endpoint->tool_tokens + tokens_in(turn->system, strlen(turn->system));
    Error *err = fit_history(turn->history, &ask->limits, &request->fit);
    if (err)
        return err;
    if (request->fit.compact_before) {
        request->prompt = compaction_prompt(ask->model, turn->history, &ask->limits, &request->fit);
        request->summary_request = request->prompt.history;
    } else {
        request->prompt = (Prompt){
            .setup = setup,
            .system = turn->system,
            .history = turn->history,
            .view = request->fit.view,
            .drops_native = ask->drops_native,
            .tokens = request->fit.tokens,
            .wants_json = turn->output != NULL,
        };
        /* Only the last try has the reminder, which the history will lack. The same request usually works. */
        if (ask->unusable_replies == UNUSABLE_RETRIES)
            request->prompt.reminder = reminder;
    }
    return NULL;
}

static void send_request(Request *request) {
    const Ask *ask = request->ask;
    Error *err = prepare_prompt(request);
    if (err) {
        fail(request, err);
        return;
    }
    AttemptListener listener = *request->listener;
    if (request->summary_request)
        listener.deltas = (DeltaSink){0};
    attempt_start(&ask->turn->client->endpoints, &request->prompt, ask->idle_ms, listener, &request->attempt,
                  THEN(request, attempted));
}

static void window_learned(Error *err, json_t *result, void *user) {
    Request *request = user;
    Ask *ask = request->ask;
    AUTO(json_t) window = result;
    if (err) {
        ask->failed.had_response = failure_of(err) == FAILURE_LOADING;
        fail(request, err);
        return;
    }
    int64_t real = json_integer_value(window);
    if (real) {
        ask->limits.window = ask->limits.is_exact ? MIN(ask->limits.window, real) : real;
        ask->limits.is_exact = true;
    }
    ask->knows_window = true;
    if (!op_stopped(&request->op))
        send_request(request);
}

static void request_clear(void *self) {
    history_free(((Request *)self)->summary_request);
}

Op *ask_start(Ask *ask, const AttemptListener *listener, ModelOutcome *outcome, Then then) {
    static const OpType type = {.size = sizeof(Request), .clear = request_clear};
    Request *request = op_new(&type, then);
    request->ask = ask;
    request->listener = listener;
    request->outcome = outcome;
    if (ask->model->probe && !ask->knows_window)
        window_learn_start(&ask->turn->client->windows, ask->model, ask->idle_ms,
                           THEN(request, window_learned));
    else if (!op_stopped(&request->op))
        send_request(request);
    return &request->op;
}

Ask ask_of(const ModelTurn *turn, const Model *model) {
    int64_t default_idle_ms = model->local ? LOCAL_IDLE_MS : IDLE_MS;
    return (Ask){
        .turn = turn,
        .model = model,
        .idle_ms = (uint64_t)(turn->idle_ms ?: default_idle_ms),
        .limits = {.window = model->context_window ?: DEFAULT_WINDOW,
                   .is_exact = model->exact_window,
                   .reply = model->max_tokens ?: DEFAULT_REPLY,
                   .max_tokens = turn->history_limits.max_tokens,
                   .max_items = turn->history_limits.max_items},
    };
}
