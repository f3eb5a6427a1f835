#include "agentd/model/recording.h"

#include <ctype.h>

#include "agentd/model/protocol.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { EXCERPT_BYTES = 120 };

static int record_fd = -1;
static Id take;       /* tells this process's records from older ones in the file */
static json_t *plays; /* by key, how often it has been asked for */

void model_record_to(int fd) {
    fd_close(&record_fd);
    record_fd = fd;
    take = id_new();
}

void recording_close(void) {
    fd_close(&record_fd);
    json_decref(MOVE(plays));
}

/* A recording must still play tomorrow. */
static json_t *undated(const char *system) {
    static const char shape[] = "YYYY-MM-DD";
    AUTO(char) text = xstrdup(system);
    for (char *at = text; *at; at++) {
        size_t same = 0;
        while (shape[same] && (shape[same] == '-' ? at[same] == '-' : isdigit((unsigned char)at[same])))
            same++;
        if (!shape[same])
            memcpy(at, shape, same);
    }
    return json_text(text);
}

/* Without ids, which differ from one run to the next. */
static json_t *message_of(const Entry *entry) {
    static const char *const roles[] = {"user", "assistant", "tool"};
    json_t *message =
        json_pack("{s:s, s:O*}", "role", roles[entry->role], "text", jget(entry->message, "text"));
    const char *list = entry->role == ROLE_TOOL ? "results" : "calls";
    json_t *items = NULL;
    EACH_ITEM(jget(entry->message, list), item)
        json_array_append_new(items = items ?: json_array(),
                              json_pack("{s:O*, s:O*, s:O*}", "name", jget(item, "name"), "arguments",
                                        jget(item, "arguments"), "text", jget(item, "text")));
    if (items)
        json_object_set_new(message, list, items);
    return message;
}

static json_t *request_of(const ModelTurn *turn) {
    json_t *messages = json_array();
    for (size_t i = 0; i < turn->history->count; i++)
        json_array_append_new(messages, message_of(&turn->history->entries[i]));
    bool dated = jbool(jget(turn->settings, "prompt"), "add_date");
    AUTO(json_t) request =
        json_pack("{s:o, s:O*, s:o}", "system", dated ? undated(turn->system) : json_text(turn->system),
                  "tools", json_array_size(turn->tools) ? turn->tools : NULL, "messages", messages);
    return redact_json(request);
}

static Id key_of(const json_t *request) {
    AUTO(char) text = json_compact(request);
    return id_hash_text(text);
}

void recording_add(const ModelTurn *turn, const json_t *reply) {
    if (record_fd < 0)
        return;
    AUTO(json_t) request = request_of(turn);
    AUTO(json_t) record = json_pack("{s:s, s:s, s:O, s:o}", "key", key_of(request).text, "take", take.text,
                                    "request", request, "reply", redact_json(reply));
    AUTO_BUF line = {0};
    buf_json(&line, record);
    buf_puts(&line, "\n");
    AUTO(Error) err = fd_write_all(record_fd, "the recording", line.data, line.length);
    if (err)
        log_error(turn->trace_id, "%s", err->message);
}

static Error *not_recorded(const ModelTurn *turn, const json_t *request) {
    const json_t *messages = jget(request, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const json_t *result = json_array_get(jget(last, "results"), 0);
    AUTO_BUF excerpt = {0};
    text_add_excerpt(&excerpt, jstr_or(result ?: last, "text", ""), EXCERPT_BYTES);
    Error *err =
        error_new(ERR_FAILED, "this request of agent %s was not recorded; it ends with the %s \"%s\"",
                  turn->agent, result ? "tool result" : "message", buf_text(&excerpt));
    return error_remedy(error_code(err, "not_recorded"),
                        "if the prompt, the tools, a message or a result has changed, record it again");
}

typedef struct {
    Op op;
    Sink sink;
} Replay;

static void play(Error *err, json_t *reply, void *user) {
    Replay *replay = user;
    Draft draft = {.sink = replay->sink};
    if (!op_stopped(&replay->op) && jstr_is(reply, "role", "assistant")) {
        draft_say(&draft, DELTA_REASONING, NULL, jget(reply, "reasoning"));
        draft_say(&draft, DELTA_TEXT, NULL, jget(reply, "text"));
    }
    draft_clear(&draft);
    op_finish(&replay->op, err, reply);
}

/* The model's `recording` has the replies by key. A request that was made several times gets each in turn. */
static Op *replay_start(const ModelTurn *turn, Sink sink, Then then) {
    static const OpType type = {.size = sizeof(Replay)};
    AUTO(json_t) request = request_of(turn);
    Id key = key_of(request);
    const json_t *replies = jget(jget(turn->model, "recording"), key.text);
    if (!json_array_size(replies))
        return op_return(not_recorded(turn, request), NULL, then);
    int64_t played = jint(plays, key.text);
    json_object_set_new(plays = plays ?: json_object(), key.text, json_integer(played + 1));
    Replay *replay = op_new(&type, then);
    replay->sink = sink;
    op_return(NULL, json_copy(json_array_get(replies, (size_t)played % json_array_size(replies))),
              THEN(replay, play));
    return &replay->op;
}

static const Protocol replay_protocol = {.name = "replay", .answer_start = replay_start};
TABLE_ROW(protocols, replay_protocol);
