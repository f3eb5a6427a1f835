/* Plays the model's `replies`: [{text, calls: [{name, arguments}], delay_ms, pace_ms}]. Which one is next
 * follows from the history alone, so retries, restarts and concurrent runs cannot put it out of step. */
#include "agentd/model/protocol.h"
#include "agentd/model/tokens.h"

typedef struct {
    Op op;
    ModelTurn turn;
    const json_t *reply;
    Draft draft;
    Timer timer;
} Script;

static void finish(Script *script) {
    const History *history = script->turn.history;
    EACH_ITEM(jget(script->reply, "calls"), call)
        buf_json(&draft_add_call(&script->draft, 0, NULL, jstr(call, "name"))->text, jget(call, "arguments"));
    Tokens tokens = {.input = tokens_in(script->turn.system, strlen(script->turn.system)),
                     .output = draft_estimate_output(&script->draft)};
    for (size_t i = 0; i < history->count; i++)
        tokens.input += history->entries[i].tokens;
    json_t *reply = draft_reply(&script->draft, history);
    json_object_set_new(reply, "script", json_text(script->turn.agent));
    json_object_set_new(reply, "usage", usage_of(script->turn.model, &tokens));
    op_finish(&script->op, NULL, reply);
}

static void say_words(void *user) {
    Script *script = user;
    uint64_t pace_ms = (uint64_t)jint(script->reply, "pace_ms");
    const char *rest = jstr_or(script->reply, "text", "") + script->draft.text.length;
    while (*rest && !op_stopped(&script->op)) {
        size_t length = strcspn(rest, " \n");
        length += strspn(rest + length, " \n");
        AUTO(json_t) word = json_stringn_nocheck(rest, length);
        draft_say(&script->draft, DELTA_TEXT, NULL, word);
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

static Op *script_start(const ModelTurn *turn, Sink sink, Then then) {
    static const OpType type = {.size = sizeof(Script), .clear = script_clear};
    const json_t *replies = jget(turn->model, "replies");
    size_t given = 0;
    for (size_t i = 0; i < turn->history->count; i++)
        given += jstr_is(turn->history->entries[i].message, "script", turn->agent);
    Script *script = op_new(&type, then);
    script->turn = *turn;
    script->reply = json_array_get(replies, given % MAX(json_array_size(replies), 1));
    script->draft.sink = sink;
    timer_set(&script->timer, (uint64_t)jint(script->reply, "delay_ms"), say_words, script);
    return &script->op;
}

static const Protocol scripted_protocol = {.name = "scripted", .answer_start = script_start};
TABLE_ROW(protocols, scripted_protocol);
