/* A turn asks the agent's model, then each fallback, until one answers.
 *
 * - Each model is asked at most once, starting from one that answered during a recent outage, if there is
 * one.
 * - No other model carries on after a policy stop, or after a server has run tools of its own.
 * - What a failed attempt cost is reported exactly once: to `on_retry`, or as the outcome's `lost`. */
#include "agentd/model/ask.h"
#include "agentd/model/client.h"
#include "agentd/model/failure.h"
#include "agentd/model/output.h"

enum { COOLDOWN_MS = 60000 };

typedef struct {
    Op op;
    TurnProgress progress;
    ModelOutcome *outcome;
    char *system;       /* where it is not the caller's */
    size_t model_index; /* 0 is the agent's own model, and the fallbacks follow */
    size_t models_asked;
    Buf failures;    /* of the models before this one */
    bool saw_outage; /* one of them would fail other threads too */
} Turn;

static void ask_model(Turn *turn);

static size_t model_count(const Turn *turn) {
    return 1 + turn->progress.turn.fallback->models.count;
}

static const Model *current_model(const Turn *turn) {
    const ModelTurn *given = &turn->progress.turn;
    return turn->model_index ? given->fallback->models.items[turn->model_index - 1] : given->model;
}

static void succeed(Turn *turn) {
    const ModelTurn *given = &turn->progress.turn;
    Message *reply = turn->progress.outcome.reply;
    if (turn->saw_outage) {
        int64_t cooldown_ms = given->fallback->cooldown_ms < 0 ? COOLDOWN_MS : given->fallback->cooldown_ms;
        expiring_set(&given->client->cooldowns, given->model->label, (int64_t)turn->model_index,
                     (uint64_t)cooldown_ms);
    }
    recorder_add(&given->client->recorder, given, reply);
    if (given->output)
        output_check(given->output, given->history, reply);
    op_finish(&turn->op, NULL, NULL);
}

static bool allows_fallback(Failure failure) {
    return failure != FAILURE_POLICY && failure != FAILURE_ACTED;
}

static void answered(Error *err, json_t *nothing, void *user) {
    Turn *turn = user;
    const Model *model = current_model(turn);
    if (op_stopped(&turn->op)) {
        error_free(err);
    } else if (!err) {
        succeed(turn);
    } else if (turn->progress.has_fallback_left && allows_fallback(failure_of(err))) {
        buf_printf(&turn->failures, "%s: %s; ", model->label, err->message);
        turn->saw_outage |= failure_of(err) != FAILURE_OVERFLOW && failure_of(err) != FAILURE_UNUSABLE;
        turn_progress_report_retry(&turn->progress, model, err, 0);
        error_free(err);
        turn->model_index = (turn->model_index + 1) % model_count(turn);
        ask_model(turn);
    } else {
        err->kind = ERR_FAILED; /* whatever kept the model from answering, the run has failed */
        op_finish(&turn->op, error_wrap(err, "%s%s", buf_text(&turn->failures), model->label), NULL);
    }
}

static void ask_model(Turn *turn) {
    TurnProgress *progress = &turn->progress;
    ModelTurn asked = progress->turn;
    asked.model = current_model(turn);
    const Protocol *protocol = protocol_named(asked.model->protocol);
    progress->has_fallback_left = ++turn->models_asked < model_count(turn);
    Then then = THEN(turn, answered);
    if (!protocol)
        op_return(failure_new(FAILURE_FINAL, "this agentd does not speak its protocol"), NULL, then);
    else if (protocol->answer_start)
        protocol->answer_start(&asked, (DeltaSink){asked.on_delta, progress->user}, &progress->outcome.reply,
                               then);
    else
        ask_start(progress, asked.model, then);
}

static void turn_clear(void *self) {
    Turn *turn = self;
    ModelOutcome *own = &turn->progress.outcome;
    if (turn->op.error)
        turn->outcome->lost = MOVE(own->lost);
    else
        turn->outcome->reply = MOVE(own->reply);
    model_outcome_clear(own);
    free(turn->system);
    buf_clear(&turn->failures);
}

Op *model_turn_start(const ModelTurn *given, ModelOutcome *outcome, Then then) {
    static const OpType type = {.size = sizeof(Turn), .clear = turn_clear};
    static const Fallback no_fallback = {.retries = -1, .cooldown_ms = -1};
    Turn *turn = op_new(&type, then);
    turn->outcome = outcome;
    turn->progress = (TurnProgress){.turn = *given, .user = then.user};
    ModelTurn *own = &turn->progress.turn;
    own->fallback = given->fallback ?: &no_fallback;
    own->system = given->system ?: "";
    if (given->output)
        own->system = turn->system = output_system_prompt(own->system, given->output);
    if (given->tools && !given->tools->count)
        own->tools = NULL;
    turn->model_index =
        (size_t)expiring_get(&given->client->cooldowns, given->model->label) % model_count(turn);
    ask_model(turn);
    return &turn->op;
}

const ModelUsage *model_outcome_usage(const ModelOutcome *outcome) {
    return outcome->reply ? outcome->reply->usage : outcome->lost;
}

void model_outcome_clear(ModelOutcome *outcome) {
    message_release(MOVE(outcome->reply));
    free(MOVE(outcome->lost));
}
