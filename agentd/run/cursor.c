#include "agentd/run/cursor.h"

#include "agentd/run/events.h"
#include "agentd/run/live_text.h"

/* An id is "PLACE.INDEX", then "~MESSAGE:BYTES" for each message that is partly sent. It has to fit in a
 * header, so further messages wait for a place, or for their end. */
enum { MAX_OPEN_MESSAGES = 32 };

static bool read_number(const char **at, size_t *number) {
    size_t digits = strspn(*at, "0123456789");
    *number = strtoull(*at, NULL, 10);
    *at += digits;
    return digits && digits < 16;
}

static bool read_open_message(const char **at, json_t *open) {
    size_t length = strspn(*at, "0123456789abcdefr"), sent;
    const char *id = *at;
    *at += length;
    if (!length || *(*at)++ != ':' || !read_number(at, &sent))
        return false;
    return json_object_setn_new(open, id, length, json_pack("{s:I}", "sent", (json_int_t)sent)) == 0;
}

Error *cursor_init(Cursor *cursor, Run *run, const char *id) {
    *cursor = (Cursor){.run = run, .open = json_object()};
    if (text_is_blank(id))
        return NULL;
    const char *at = id;
    bool valid = read_number(&at, &cursor->place) && *at++ == '.' && read_number(&at, &cursor->index);
    while (valid && *at)
        valid = *at++ == '~' && read_open_message(&at, cursor->open);
    if (!valid || cursor->place > json_array_size(run->state.records))
        return error_new(ERR_INVALID, "Last-Event-ID is not the id of one of this run's events");
    return NULL;
}

void cursor_clear(Cursor *cursor) {
    json_decref(MOVE(cursor->open));
    buf_clear(&cursor->id);
}

typedef struct {
    Cursor *cursor;
    EventSink *sink;
    void *user;
    bool wants_more;
} Reading;

/* Takes `event`. The cursor has already moved past it. */
static void send(Reading *reading, json_t *event) {
    Cursor *cursor = reading->cursor;
    buf_resize(&cursor->id, 0);
    buf_printf(&cursor->id, "%zu.%zu", cursor->place, cursor->index);
    EACH_MEMBER(cursor->open, id, message)
        buf_printf(&cursor->id, "~%s:%lld", id, (long long)jint(message, "sent"));
    reading->wants_more = reading->sink(event, cursor->id.data, reading->user);
    json_decref(event);
}

typedef struct {
    const char *id, *agent, *trace_id;
    int64_t timestamp;
} Text;

static json_t *message_event(const Text *message, const char *part, const char *key, json_t *value) {
    char type[32];
    stpcpy(stpcpy(type, *message->id == REASONING_MARK ? "REASONING_MESSAGE_" : "TEXT_MESSAGE_"), part);
    json_t *fields = json_object();
    jset(fields, "messageId", json_string_nocheck(message->id));
    jset(fields, key, value);
    jset(fields, "timestamp", json_integer(message->timestamp));
    return event_new(type, message->agent, message->trace_id, fields);
}

static void send_text(Reading *reading, const Text *message, const char *text, size_t length) {
    json_t *open = jget(reading->cursor->open, message->id);
    if (!open) {
        open =
            json_pack("{s:s, s:s, s:i}", "agent", message->agent, "trace_id", message->trace_id, "sent", 0);
        jset(reading->cursor->open, message->id, open);
        const char *role = *message->id == REASONING_MARK ? "reasoning" : "assistant";
        send(reading, message_event(message, "START", "role", json_string_nocheck(role)));
    }
    size_t sent = (size_t)jint(open, "sent");
    if (sent >= length)
        return;
    json_integer_set(jget(open, "sent"), (json_int_t)length);
    send(reading, message_event(message, "CONTENT", "delta", json_textn(text + sent, length - sent)));
}

static void send_end(Reading *reading, const Text *message) {
    json_t *event = message_event(message, "END", NULL, NULL);
    json_object_del(reading->cursor->open, message->id);
    send(reading, event);
}

static void discard_lost_messages(Reading *reading) {
    const Run *run = reading->cursor->run;
    const char *id;
    json_t *open;
    void *next;
    json_object_foreach_safe(reading->cursor->open, next, id, open) {
        if (live_text_find(run, id) || jget(run->state.message_ids, id))
            continue;
        Text message = {id, jstr_or(open, "agent", config_agent_name()),
                        jstr_or(open, "trace_id", run->trace_id), clock_unix_ms()};
        json_t *event =
            event_custom("discard", message.agent, message.trace_id, json_pack("{s:s}", "messageId", id));
        jset(event, "timestamp", json_integer(message.timestamp));
        send(reading, event);
        send_end(reading, &message);
    }
}

static void send_record(Reading *reading) {
    Cursor *cursor = reading->cursor;
    AUTO(json_t) events = events_of_record(&cursor->run->state, cursor->place);
    for (json_t *event; (event = json_array_get(events, cursor->index));) {
        if (!jstr_is(event, "type", "MESSAGE")) {
            cursor->index++;
            send(reading, json_incref(event));
            continue;
        }
        Text message = {jstr(event, "messageId"), jstr(event, "agent"), jstr(event, "trace_id"),
                        jint(event, "timestamp")};
        send_text(reading, &message, jstr(event, "text"), json_string_length(jget(event, "text")));
        cursor->index++;
        send_end(reading, &message);
    }
    cursor->place++;
    cursor->index = 0;
}

void cursor_read(Cursor *cursor, size_t end, EventSink *sink, void *user) {
    Reading reading = {cursor, sink, user, true};
    discard_lost_messages(&reading);
    /* Only what is on disk: after a crash, a later record could take the place of one that was not. */
    while (reading.wants_more && cursor->place < MIN(end, cursor->run->synced))
        send_record(&reading);
    const LiveText *live;
    TAILQ_FOREACH(live, &cursor->run->live_texts, link)
        if (live->place <= cursor->place && cursor->place < end && live->text.length &&
            (json_object_size(cursor->open) < MAX_OPEN_MESSAGES || jget(cursor->open, live->id)))
            send_text(&reading, &(Text){live->id, live->agent, live->trace_id, clock_unix_ms()},
                      live->text.data, live->text.length);
}
