/* A failed attempt leads to one of three things. If the provider refused something that can be left out, the
 * request is changed and sent at once. If the failure may pass, the same request is sent after a pause.
 * Otherwise the model is given up on. Each kind of change and retry is bounded, so progress always ends.
 * Every attempt passes the rate limit, and the history is never changed here: a compaction is given back like
 * a reply. */
#include "agentd/model/ask.h"

#include "agentd/model/attempt.h"
#include "agentd/model/client.h"
#include "agentd/model/compaction.h"
#include "agentd/model/failure.h"
#include "agentd/model/output.h"
#include "agentd/model/tokens.h"
#include "agentd/model/window.h"
#include "lib/base/backoff.h"

enum {
    RETRIES = 3,
    RETRIES_WITH_FALLBACK = 2,
    UNUSABLE_RETRIES = 2, /* each is paid for in full */
    FIRST_DELAY_MS = 500,
    DELAY_LIMIT_MS = 8000,
    ASKED_WAIT_LIMIT_MS = 120000,
    LOADING_DELAY_MS = 1000,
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
    TurnProgress *progress;
    const Model *model;
    uint64_t idle_ms, started_ms;
    ContextLimits limits;
    Fit fit;
    Prompt prompt;
    History *summary_request; /* while compacting */
    AttemptOutcome attempt;
    bool is_probed;
    bool drops_native, drops_schema; /* since the provider refused them */
    int retries, unusable_replies;
} Ask;

static void begin(Ask *ask);

void turn_progress_report_retry(TurnProgress *progress, const Model *model, const Error *err,
                                int64_t delay_ms) {
    AUTO(ModelUsage) usage = MOVE(progress->outcome.lost);
    ModelRetry retry = {model->label, ++progress->attempts, delay_ms, err->message, usage};
    if (progress->turn.on_retry)
        progress->turn.on_retry(&retry, progress->user);
}

static void waited(Error *err, json_t *nothing, void *user) {
    Ask *ask = user;
    if (err || op_stopped(&ask->op))
        error_free(err);
    else
        begin(ask);
}

/* Changes the request so that it avoids what the provider refused, if there is a way. */
static bool change_request(Ask *ask, const Error *err) {
    if (failure_of(err) == FAILURE_OVERFLOW) {
        int64_t tried = ask->summary_request ? ask->prompt.tokens : ask->fit.flexible;
        ask->limits.overflow_limit = MIN(tried, ask->limits.overflow_limit ?: tried) / 2;
        return ask->limits.overflow_limit >= OVERFLOW_LIMIT_FLOOR;
    }
    /* Signed reasoning is bound to the key, the tools and the messages before it, and all can change. */
    if (failure_blames(err,
                       WORDS("signature", "thinking", "reasoning", "encrypted", "different conversation")) &&
        prompt_has_native(&ask->prompt))
        return ask->drops_native = true;
    if (failure_blames(err, WORDS("schema", "format", "output_config", "mime type")) &&
        ask->prompt.setup.output)
        return ask->drops_schema = true;
    return false;
}

/* How long to wait before sending the same request again, or -1 not to. */
static int64_t retry_delay_ms(Ask *ask, const Error *err, int64_t asked_ms) {
    Failure failure = failure_of(err);
    if (failure == FAILURE_LOADING && clock_monotonic_ms() - ask->started_ms < ask->idle_ms)
        return LOADING_DELAY_MS;
    if (failure == FAILURE_UNUSABLE)
        return ask->unusable_replies++ < UNUSABLE_RETRIES ? 0 : -1;
    int64_t retries = ask->progress->turn.fallback->retries;
    if (retries < 0)
        retries = ask->progress->has_fallback_left ? RETRIES_WITH_FALLBACK : RETRIES;
    bool worth_it =
        failure == FAILURE_TRANSIENT || (failure == FAILURE_RATE && !ask->progress->has_fallback_left);
    if (!worth_it || ask->retries >= retries || asked_ms > ASKED_WAIT_LIMIT_MS)
        return -1;
    static const Backoff backoff = {FIRST_DELAY_MS, DELAY_LIMIT_MS, .jitter_percent = 25};
    int64_t ms = (int64_t)backoff_ms(&backoff, (unsigned)ask->retries++);
    return asked_ms >= 0 ? asked_ms : ms;
}

static Error *with_remedy(const Ask *ask, Error *err, int64_t asked_ms) {
    const Model *model = ask->model;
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
    if (text_is(err->code, "unreachable"))
        return error_remedy(err, "check that %s is running and can be reached", model->base_url);
    if (asked_ms > 0)
        return error_remedy(err, "the provider asks for a wait of %s",
                            duration_text((uint64_t)asked_ms).text);
    return err;
}

/* Takes `err`. */
static void recover(Ask *ask, Error *err, int64_t asked_ms) {
    int64_t delay_ms = -1;
    if (!op_stopped(&ask->op))
        delay_ms = change_request(ask, err) ? 0 : retry_delay_ms(ask, err, asked_ms);
    if (delay_ms < 0) {
        op_finish(&ask->op, with_remedy(ask, err, asked_ms), NULL);
        return;
    }
    turn_progress_report_retry(ask->progress, ask->model, err, delay_ms);
    error_free(err);
    op_sleep((uint64_t)delay_ms, THEN(ask, waited));
}

static void attempted(Error *err, json_t *nothing, void *user) {
    Ask *ask = user;
    ModelOutcome *outcome = &ask->progress->outcome;
    AUTO(Message) reply = MOVE(ask->attempt.reply);
    outcome->lost = MOVE(ask->attempt.lost);
    if (!err && ask->summary_request)
        err = compaction_check(reply);
    if (reply && (err || op_stopped(&ask->op)))
        outcome->lost = MOVE(reply->usage); /* it is paid for, though it goes unused */
    if (err) {
        recover(ask, err, ask->attempt.wait_ms);
        return;
    }
    if (ask->summary_request)
        outcome->reply = compaction_message(ask->progress->turn.history, &ask->fit, reply);
    else
        outcome->reply = MOVE(reply);
    op_finish(&ask->op, NULL, NULL);
}

static Error *prepare_prompt(Ask *ask) {
    const ModelTurn *turn = &ask->progress->turn;
    bool has_tools = turn->tools != NULL;
    bool enforces =
        turn->output && !ask->drops_schema && output_can_be_enforced(turn->output, ask->model, has_tools);
    RequestSetup setup = {ask->model, turn->tools, enforces ? turn->output : NULL,
                          .has_calls = !has_tools && turn->history->call_ids.table};
    const Endpoint *endpoint = endpoint_for(&turn->client->endpoints, &setup);
    ask->limits.fixed = endpoint->tool_tokens + tokens_in(turn->system, strlen(turn->system));
    Error *err = fit_history(turn->history, &ask->limits, &ask->fit);
    history_free(MOVE(ask->summary_request));
    if (err)
        return err;
    if (ask->fit.compact_before) {
        ask->prompt = compaction_prompt(ask->model, turn->history, &ask->limits, &ask->fit);
        ask->summary_request = ask->prompt.history;
    } else {
        ask->prompt = (Prompt){
            .setup = setup,
            .system = turn->system,
            .history = turn->history,
            .view = ask->fit.view,
            .drops_native = ask->drops_native,
            .tokens = ask->fit.tokens,
            .wants_json = turn->output != NULL,
        };
        /* Only the last try has the reminder, which the history will lack. The same request usually works. */
        if (ask->unusable_replies == UNUSABLE_RETRIES)
            ask->prompt.reminder = reminder;
    }
    return NULL;
}

static void send_request(Error *err, json_t *nothing, void *user) {
    Ask *ask = user;
    if (err || op_stopped(&ask->op) || (err = prepare_prompt(ask))) {
        op_finish(&ask->op, err ? with_remedy(ask, err, -1) : NULL, NULL);
        return;
    }
    const ModelTurn *turn = &ask->progress->turn;
    DeltaSink sink = {ask->summary_request ? NULL : turn->on_delta, ask->progress->user};
    attempt_start(&turn->client->endpoints, &ask->prompt, ask->idle_ms, sink, &ask->attempt,
                  THEN(ask, attempted));
}

static void probed(Error *err, json_t *result, void *user) {
    Ask *ask = user;
    AUTO(json_t) window = result;
    if (err) {
        recover(ask, err, -1);
        return;
    }
    int64_t real = json_integer_value(window);
    if (real) {
        ask->limits.window = ask->limits.is_exact ? MIN(ask->limits.window, real) : real;
        ask->limits.is_exact = true;
    }
    ask->is_probed = true;
    begin(ask);
}

static void begin(Ask *ask) {
    ModelClient *client = ask->progress->turn.client;
    if (ask->model->probe && !ask->is_probed)
        window_learn_start(&client->windows, ask->model, ask->idle_ms, THEN(ask, probed));
    else if (rate_limiter_is_on(&client->rate))
        rate_limiter_admit_start(&client->rate, THEN(ask, send_request));
    else
        send_request(NULL, NULL, ask);
}

static void ask_clear(void *self) {
    history_free(((Ask *)self)->summary_request);
}

Op *ask_start(TurnProgress *progress, const Model *model, Then then) {
    static const OpType type = {.size = sizeof(Ask), .clear = ask_clear};
    const ModelTurn *turn = &progress->turn;
    Ask *ask = op_new(&type, then);
    ask->progress = progress;
    ask->model = model;
    ask->started_ms = clock_monotonic_ms();
    int64_t default_idle_ms = model->local ? LOCAL_IDLE_MS : IDLE_MS;
    ask->idle_ms = (uint64_t)(turn->idle_ms ?: default_idle_ms);
    ask->limits = (ContextLimits){
        .window = model->context_window ?: DEFAULT_WINDOW,
        .is_exact = model->exact_window,
        .reply = model->max_tokens ?: DEFAULT_REPLY,
        .max_tokens = turn->history_limits.max_tokens,
        .max_items = turn->history_limits.max_items,
    };
    begin(ask);
    return &ask->op;
}
