/* A turn asks the agent's model, then each fallback, until one answers. */
#include "agentd/model/ask.h"
#include "agentd/model/endpoint.h"
#include "agentd/model/failure.h"
#include "agentd/model/output.h"
#include "agentd/model/recording.h"
#include "agentd/model/window.h"

enum { COOLDOWN_MS = 60000 };

typedef struct {
    Op op;
    Asking asking;
    char *system;  /* where it is not the caller's */
    size_t place;  /* of the model being asked; see model_at() */
    size_t models; /* how many have been asked */
    Buf failures;  /* of the models before this one */
    bool outage;   /* one of them would fail other threads too */
} Turn;

/* By a model's label, {place, until}: the fallback that answered in its stead, and is asked first for now. */
static json_t *stand_ins;

static void ask_model(Turn *turn);

static const json_t *fallback_of(const Turn *turn) {
    return jget(turn->asking.turn.settings, "fallback");
}

static size_t model_count(const Turn *turn) {
    return 1 + json_array_size(jget(fallback_of(turn), "models"));
}

static const json_t *model_at(const Turn *turn, size_t place) {
    return place ? json_array_get(jget(fallback_of(turn), "models"), place - 1) : turn->asking.turn.model;
}

static size_t first_place(const Turn *turn) {
    const json_t *stand_in = jget(stand_ins, jstr(turn->asking.turn.model, "label"));
    bool cooling = stand_in && jint(stand_in, "until") > (int64_t)clock_monotonic_ms();
    return cooling ? (size_t)jint(stand_in, "place") % model_count(turn) : 0;
}

static void keep_stand_in(const Turn *turn) {
    json_int_t until =
        (json_int_t)clock_monotonic_ms() + jint_or(fallback_of(turn), "cooldown_ms", COOLDOWN_MS);
    json_object_set_new(stand_ins = stand_ins ?: json_object(), jstr(turn->asking.turn.model, "label"),
                        json_pack("{s:I, s:I}", "place", (json_int_t)turn->place, "until", until));
}

static void succeed(Turn *turn, json_t *message) {
    const ModelTurn *given = &turn->asking.turn;
    const json_t *output = jget(given->settings, "output");
    if (turn->outage)
        keep_stand_in(turn);
    recording_add(given, message);
    if (output)
        output_check(output, given->history, message);
    op_finish(&turn->op, NULL, message);
}

static bool allows_fallback(Failure failure) {
    return failure != FAILURE_POLICY && failure != FAILURE_ACTED;
}

static void answered(Error *err, json_t *message, void *user) {
    Turn *turn = user;
    const json_t *model = model_at(turn, turn->place);
    if (op_stopped(&turn->op)) {
        op_finish(&turn->op, err, message);
    } else if (!err) {
        succeed(turn, message);
    } else if (turn->asking.has_another && allows_fallback(failure_of(err))) {
        buf_printf(&turn->failures, "%s: %s; ", jstr(model, "label"), err->message);
        turn->outage |= failure_of(err) != FAILURE_OVERFLOW && failure_of(err) != FAILURE_UNUSABLE;
        asking_report_retry(&turn->asking, model, err, 0);
        error_free(err);
        turn->place = (turn->place + 1) % model_count(turn);
        ask_model(turn);
    } else {
        err->kind = ERR_FAILED; /* whatever kept the model from answering, the run has failed */
        op_finish(&turn->op, error_wrap(err, "%s%s", buf_text(&turn->failures), jstr(model, "label")), NULL);
    }
}

static void ask_model(Turn *turn) {
    ModelTurn asked = turn->asking.turn;
    asked.model = model_at(turn, turn->place);
    const Protocol *protocol = protocol_of(asked.model);
    turn->asking.has_another = ++turn->models < model_count(turn);
    if (!protocol)
        op_return(failure_new(FAILURE_FINAL, "this agentd does not speak its protocol"), NULL,
                  THEN(turn, answered));
    else if (protocol->answer_start)
        protocol->answer_start(&asked, (Sink){asked.on_delta, turn->asking.user}, THEN(turn, answered));
    else
        ask_start(&turn->asking, asked.model, THEN(turn, answered));
}

static void turn_clear(void *self) {
    Turn *turn = self;
    if (turn->op.error && turn->asking.spent)
        turn->op.result = json_pack("{s:O}", "usage", turn->asking.spent);
    json_decref(turn->asking.spent);
    free(turn->system);
    buf_clear(&turn->failures);
}

Op *model_turn_start(const ModelTurn *given, Then then) {
    static const OpType type = {.size = sizeof(Turn), .clear = turn_clear};
    Turn *turn = op_new(&type, then);
    const json_t *output = jget(given->settings, "output");
    turn->system = output ? output_system_prompt(given->system, output) : NULL;
    turn->asking = (Asking){.turn = *given, .user = then.user};
    turn->asking.turn.system = turn->system ?: given->system ?: "";
    turn->place = first_place(turn);
    ask_model(turn);
    return &turn->op;
}

void model_close(void) {
    json_decref(MOVE(stand_ins));
    endpoints_close();
    windows_close();
    recording_close();
}
