#include "agentd/model/ask.h"

#include "agentd/model/attempt.h"
#include "agentd/model/compaction.h"
#include "agentd/model/failure.h"
#include "agentd/model/output.h"
#include "agentd/model/rate.h"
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
    SQUEEZE_FLOOR = 128,
};

static const char reminder[] =
    "Your reply could not be used: it was empty or unfinished, or held a tool call as text. Make the call "
    "through the tool interface, or answer in words. To quote a call, explain it and put it in a code block.";

typedef struct {
    Op op;
    Asking *asking;
    const json_t *model;
    uint64_t idle_ms, started_ms;
    Space space;
    Fit fit;
    Prompt prompt;
    History *summary_request; /* while compacting */
    bool probed, plain, unenforced;
    int retries, unusable_replies;
} Ask;

static void begin(Ask *ask);

void asking_report_retry(Asking *asking, const json_t *model, const Error *err, uint64_t delay_ms) {
    AUTO(json_t) retry = json_pack("{s:O, s:i, s:I, s:o, s:o*}", "model", jget(model, "label"), "attempt",
                                   ++asking->attempts, "delay_ms", (json_int_t)delay_ms, "error",
                                   json_text(err->message), "usage", MOVE(asking->spent));
    if (asking->turn.on_retry)
        asking->turn.on_retry(retry, asking->user);
}

static void waited(Error *err, json_t *nothing, void *user) {
    Ask *ask = user;
    if (err || op_stopped(&ask->op))
        error_free(err);
    else
        begin(ask);
}

/* Changes the request so that it avoids what the provider refused, if there is a way. */
static bool amend(Ask *ask, const Error *err) {
    if (failure_of(err) == FAILURE_OVERFLOW) {
        int64_t tried = ask->summary_request ? ask->prompt.tokens : ask->fit.flexible;
        ask->space.squeeze = MIN(tried, ask->space.squeeze ?: tried) / 2;
        return ask->space.squeeze >= SQUEEZE_FLOOR;
    }
    /* Signed reasoning is bound to the key, the tools and the messages before it, and all can change. */
    if (failure_blames(err,
                       WORDS("signature", "thinking", "reasoning", "encrypted", "different conversation")) &&
        prompt_has_native(&ask->prompt))
        return ask->plain = true;
    if (failure_blames(err, WORDS("schema", "format", "output_config", "mime type")) &&
        ask->prompt.setup.output)
        return ask->unenforced = true;
    return false;
}

/* How long to wait before sending the same request again, or -1 not to. */
static int64_t retry_delay_ms(Ask *ask, const Error *err, int64_t asked_ms) {
    Failure failure = failure_of(err);
    if (failure == FAILURE_LOADING && clock_monotonic_ms() - ask->started_ms < ask->idle_ms)
        return LOADING_DELAY_MS;
    if (failure == FAILURE_UNUSABLE)
        return ask->unusable_replies++ < UNUSABLE_RETRIES ? 0 : -1;
    const json_t *fallback = jget(ask->asking->turn.settings, "fallback");
    int64_t retries =
        jint_or(fallback, "retries", ask->asking->has_another ? RETRIES_WITH_FALLBACK : RETRIES);
    bool worth_it = failure == FAILURE_PASSING || (failure == FAILURE_RATE && !ask->asking->has_another);
    if (!worth_it || ask->retries >= retries || asked_ms > ASKED_WAIT_LIMIT_MS)
        return -1;
    static const Backoff backoff = {FIRST_DELAY_MS, DELAY_LIMIT_MS, .jitter_percent = 25};
    int64_t ms = (int64_t)backoff_ms(&backoff, (unsigned)ask->retries++);
    return asked_ms >= 0 ? asked_ms : ms;
}

static Error *with_remedy(const Ask *ask, Error *err, int64_t asked_ms) {
    const json_t *model = ask->model;
    if (failure_of(err) == FAILURE_KEY && jstr(model, "key_name"))
        return error_remedy(err, "check %s, then run swarmctl up again", jstr(model, "key_name"));
    if (failure_of(err) == FAILURE_KEY && jstr(model, "withheld_key"))
        return error_remedy(err, "no key was sent; to send yours to this base_url, add token_key: %s",
                            jstr(model, "withheld_key"));
    if (failure_of(err) == FAILURE_OVERFLOW)
        return error_remedy(err, "shorten the message, give the agent fewer tools, or %s",
                            jstr_is(model, "probe", "ollama") ? "raise Ollama's OLLAMA_CONTEXT_LENGTH"
                                                              : "use a model with a larger context");
    if (text_is(err->code, "idle_timeout"))
        return error_remedy(err, "for a slow model, raise limits.model_idle_timeout");
    if (text_is(err->code, "unreachable"))
        return error_remedy(err, "check that %s is running and can be reached", jstr(model, "base_url"));
    if (asked_ms > 0)
        return error_remedy(err, "the provider asks for a wait of %s",
                            duration_text((uint64_t)asked_ms).text);
    return err;
}

/* Takes `err`. */
static void recover(Ask *ask, Error *err, int64_t asked_ms) {
    int64_t delay_ms = op_stopped(&ask->op) ? -1 : amend(ask, err) ? 0 : retry_delay_ms(ask, err, asked_ms);
    if (delay_ms < 0) {
        op_finish(&ask->op, with_remedy(ask, err, asked_ms), NULL);
        return;
    }
    asking_report_retry(ask->asking, ask->model, err, (uint64_t)delay_ms);
    error_free(err);
    op_sleep((uint64_t)delay_ms, THEN(ask, waited));
}

static void attempted(Error *err, json_t *result, void *user) {
    Ask *ask = user;
    AUTO(json_t) outcome = result;
    if (!err && ask->summary_request)
        err = compaction_check(outcome);
    if (err || op_stopped(&ask->op))
        ask->asking->spent = json_incref(jget(outcome, "usage"));
    if (err)
        recover(ask, err, jint_or(outcome, "wait_ms", -1));
    else if (ask->summary_request)
        op_finish(&ask->op, NULL, compaction_message(ask->asking->turn.history, &ask->fit, outcome));
    else
        op_finish(&ask->op, NULL, MOVE(outcome));
}

static Error *prepare_prompt(Ask *ask) {
    const ModelTurn *turn = &ask->asking->turn;
    const json_t *output = jget(turn->settings, "output");
    bool enforce = output && !ask->unenforced && output_can_be_enforced(output, ask->model, turn->tools);
    const json_t *tools = json_array_size(turn->tools) ? turn->tools : NULL;
    Setup setup = {ask->model, tools, enforce ? output : NULL, !tools && turn->history->call_ids};
    ask->space.fixed = endpoint_for(&setup)->tool_tokens + tokens_in(turn->system, strlen(turn->system));
    Error *err = fit_history(turn->history, &ask->space, &ask->fit);
    history_free(MOVE(ask->summary_request));
    if (err)
        return err;
    if (ask->fit.fold) {
        ask->prompt = compaction_prompt(ask->model, turn->history, &ask->space, &ask->fit);
        ask->summary_request = ask->prompt.history;
    } else {
        ask->prompt = (Prompt){setup,
                               turn->system,
                               turn->history,
                               ask->fit.view,
                               ask->plain,
                               ask->fit.tokens,
                               .wants_json = output != NULL};
        /* The same request usually does, and keeps the history as the model saw it. */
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
    Sink sink = {ask->summary_request ? NULL : ask->asking->turn.on_delta, ask->asking->user};
    attempt_start(&ask->prompt, ask->idle_ms, sink, THEN(ask, attempted));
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
        ask->space.window = ask->space.exact ? MIN(ask->space.window, real) : real;
        ask->space.exact = true;
    }
    ask->probed = true;
    begin(ask);
}

static void begin(Ask *ask) {
    if (jstr(ask->model, "probe") && !ask->probed)
        window_learn_start(ask->model, ask->idle_ms, THEN(ask, probed));
    else if (rate_is_limited())
        rate_admit_start(THEN(ask, send_request));
    else
        send_request(NULL, NULL, ask);
}

static void ask_clear(void *self) {
    history_free(((Ask *)self)->summary_request);
}

Op *ask_start(Asking *asking, const json_t *model, Then then) {
    static const OpType type = {.size = sizeof(Ask), .clear = ask_clear};
    const json_t *settings = asking->turn.settings;
    Ask *ask = op_new(&type, then);
    ask->asking = asking;
    ask->model = model;
    ask->started_ms = clock_monotonic_ms();
    ask->idle_ms = (uint64_t)jint(jget(settings, "limits"), "model_idle_timeout_ms")
                       ?: (jbool(model, "local") ? LOCAL_IDLE_MS : IDLE_MS);
    ask->space = (Space){
        .window = jint_or(model, "context_window", DEFAULT_WINDOW),
        .exact = jbool(model, "exact_window"),
        .reply = jint_or(model, "max_tokens", DEFAULT_REPLY),
        .history = jget(settings, "history"),
    };
    begin(ask);
    return &ask->op;
}
