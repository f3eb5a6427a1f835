/* Plays the model's `replies`. Which one is next follows from the history alone, so retries, restarts and
 * concurrent runs cannot put it out of step. */
#include "agentd/model/protocol.h"
#include "agentd/model/tokens.h"

typedef struct {
    Op op;
    ModelTurn turn;
    const ScriptedReply *reply;
    Message **out;
    Draft draft;
    Timer timer;
} Script;

static void finish(Script *script) {
    const History *history = script->turn.history;
    EACH_OF(script->reply->calls, call)
        buf_json(&draft_add_call(&script->draft, 0, NULL, call->name)->text, call->arguments);
    Tokens tokens = {.input = tokens_in(script->turn.system, strlen(script->turn.system)),
                     .output = draft_estimate_output(&script->draft)};
    for (size_t i = 0; i < history->count; i++)
        tokens.input += history->entries[i].tokens;
    ModelUsage usage = model_usage_of(script->turn.model, &tokens);
    Message *reply = *script->out = draft_reply(&script->draft, history);
    reply->script = xstrdup(script->turn.agent);
    reply->usage = model_usage_copy(&usage);
    op_finish(&script->op, NULL, NULL);
}

static void say_words(void *user) {
    Script *script = user;
    uint64_t pace_ms = (uint64_t)script->reply->pace_ms;
    const char *rest = script->reply->text + script->draft.text.length;
    while (*rest && !op_stopped(&script->op)) {
        size_t length = strcspn(rest, " \n");
        length += strspn(rest + length, " \n");
        AUTO(json_t) word = json_stringn_nocheck(rest, length);
        draft_add_delta(&script->draft, DELTA_TEXT, NULL, word);
        rest += length;
        if (pace_ms && *rest) {
            timer_set(&script->timer, pace_ms, say_words, script);
            return;
        }
    }
    finish(script);
}

static void script_clear(void *self) {
    Script *script = self;
    timer_clear(&script->timer);
    draft_clear(&script->draft);
}

static Op *script_start(const ModelTurn *turn, DeltaSink sink, Message **reply, Then then) {
    static const OpType type = {.size = sizeof(Script), .clear = script_clear};
    size_t given = 0;
    for (size_t i = 0; i < turn->history->count; i++)
        given += text_is(turn->history->entries[i].message->script, turn->agent);
    Script *script = op_new(&type, then);
    script->turn = *turn;
    script->reply = &turn->model->replies.items[given % turn->model->replies.count];
    script->out = reply;
    script->draft.sink = sink;
    timer_set(&script->timer, (uint64_t)script->reply->delay_ms, say_words, script);
    return &script->op;
}

static const Protocol scripted_protocol = {.name = "scripted", .answer_start = script_start};
TABLE_ROW(protocols, scripted_protocol);
