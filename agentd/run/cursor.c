/* An event's id is "RECORD.EVENT", then "~MESSAGE:BYTES" for each message that is partly sent. That is the
 * whole cursor, so a listener can resume on another connection, or after a restart.
 *
 * Text is sent as it arrives, before it is on record. When its record comes, only the rest is sent. If the
 * text is lost instead, as in a retry or a crash, the listener is told to discard it. */
#include "agentd/run/cursor.h"

#include "agentd/run/events.h"
#include "agentd/run/live_text.h"

/* An id has to fit in a header, so further messages wait for one of these to end, or for their own end. */
enum { MAX_OPEN_MESSAGES = 32 };

typedef struct {
    char *id;
    char *agent, *trace_id; /* NULL if it was begun on an earlier connection */
    size_t sent;            /* bytes */
} OpenMessage;

static void close_message(Cursor *cursor, OpenMessage *open) {
    if (!open)
        return;
    map_remove(&cursor->open_messages, open->id);
    free(open->id);
    free(open->agent);
    free(open->trace_id);
    free(open);
}

static OpenMessage *open_message(Cursor *cursor, const char *id, const char *agent, const char *trace_id) {
    close_message(cursor, map_get(&cursor->open_messages, id));
    OpenMessage *open = xalloc(sizeof *open);
    *open = (OpenMessage){.id = xstrdup(id), .agent = xstrdup(agent), .trace_id = xstrdup(trace_id)};
    map_put(&cursor->open_messages, id, open);
    return open;
}

static size_t count_open(const Cursor *cursor) {
    return json_object_size(cursor->open_messages.table);
}

static bool read_number(const char **at, size_t *number) {
    size_t digits = strspn(*at, "0123456789");
    *number = strtoull(*at, NULL, 10);
    *at += digits;
    return digits && digits < 16;
}

static bool read_open_message(const char **at, Cursor *cursor) {
    size_t length = strspn(*at, "0123456789abcdefr"), sent;
    AUTO(char) id = xstrndup(*at, length);
    *at += length;
    if (!length || *(*at)++ != ':' || !read_number(at, &sent))
        return false;
    open_message(cursor, id, NULL, NULL)->sent = sent;
    return true;
}

Error *cursor_init(Cursor *cursor, Run *run, const char *id) {
    *cursor = (Cursor){.run = run};
    if (text_is_blank(id))
        return NULL;
    const char *at = id;
    bool valid =
        read_number(&at, &cursor->record_index) && *at++ == '.' && read_number(&at, &cursor->event_index);
    while (valid && *at)
        valid = *at++ == '~' && read_open_message(&at, cursor);
    if (!valid || cursor->record_index > run->state.record_count)
        return error_new(ERR_INVALID, "Last-Event-ID is not the id of one of this run's events");
    return NULL;
}

void cursor_clear(Cursor *cursor) {
    for (void *first; (first = json_object_iter(cursor->open_messages.table));)
        close_message(cursor, map_pointer(json_object_iter_value(first)));
    map_clear(&cursor->open_messages);
    buf_clear(&cursor->id);
}

bool cursor_may_have_events(const Cursor *cursor) {
    const Run *run = cursor->run;
    return cursor->record_index < run->synced || !TAILQ_EMPTY(&run->live_texts) || count_open(cursor);
}

typedef struct {
    Cursor *cursor;
    EventSink *sink;
    void *user;
    bool wants_more;
    size_t visited; /* events of the present record */
} Reading;

/* Takes `event`. The cursor has already moved past it. */
static void send_json(Reading *reading, json_t *event) {
    Cursor *cursor = reading->cursor;
    buf_resize(&cursor->id, 0);
    buf_printf(&cursor->id, "%zu.%zu", cursor->record_index, cursor->event_index);
    EACH_ENTRY(OpenMessage, &cursor->open_messages, open)
        buf_printf(&cursor->id, "~%s:%zu", open->id, open->sent);
    reading->wants_more = reading->sink(event, cursor->id.data, reading->user);
    json_decref(event);
}

/* An event of `type` about the same message as `whole`. */
static json_t *message_event(const Event *whole, EventType type, const json_t *delta) {
    return event_to_json(&(Event){.type = type,
                                  .agent = whole->agent,
                                  .trace_id = whole->trace_id,
                                  .at_ms = whole->at_ms,
                                  .message = {whole->message.id, delta}});
}

/* Sends the part of `text` that the listener lacks. */
static void send_text(Reading *reading, const Event *whole, const char *text, size_t length) {
    OpenMessage *open = map_get(&reading->cursor->open_messages, whole->message.id);
    if (!open) {
        open = open_message(reading->cursor, whole->message.id, whole->agent, whole->trace_id);
        send_json(reading, message_event(whole, EVENT_MESSAGE_START, NULL));
    }
    if (open->sent >= length)
        return;
    AUTO(json_t) delta = json_textn(text + open->sent, length - open->sent);
    open->sent = length;
    send_json(reading, message_event(whole, EVENT_MESSAGE_CONTENT, delta));
}

static void send_end(Reading *reading, const Event *whole) {
    json_t *event = message_event(whole, EVENT_MESSAGE_END, NULL);
    close_message(reading->cursor, map_get(&reading->cursor->open_messages, whole->message.id));
    send_json(reading, event);
}

static void discard_lost_messages(Reading *reading) {
    const Run *run = reading->cursor->run;
    const char *id;
    json_t *entry;
    void *next;
    json_object_foreach_safe(reading->cursor->open_messages.table, next, id, entry) {
        if (live_text_find(run, id) || jget(run->state.message_ids, id))
            continue;
        const OpenMessage *open = map_pointer(entry);
        Event lost = {.agent = open->agent ?: run->state.agent,
                      .trace_id = open->trace_id ?: run->trace_id,
                      .at_ms = clock_unix_ms(),
                      .message.id = open->id};
        send_json(reading, message_event(&lost, EVENT_DISCARD, NULL));
        send_end(reading, &lost);
    }
}

static void send_event(const Event *event, void *user) {
    Reading *reading = user;
    Cursor *cursor = reading->cursor;
    if (reading->visited++ < cursor->event_index)
        return;
    if (event->type != EVENT_MESSAGE) {
        cursor->event_index++;
        send_json(reading, event_to_json(event));
        return;
    }
    send_text(reading, event, json_string_value(event->message.text),
              json_string_length(event->message.text));
    cursor->event_index++;
    send_end(reading, event);
}

static void send_live_texts(Reading *reading) {
    const Cursor *cursor = reading->cursor;
    const LiveText *live;
    TAILQ_FOREACH(live, &cursor->run->live_texts, link) {
        bool has_room = count_open(cursor) < MAX_OPEN_MESSAGES || map_get(&cursor->open_messages, live->id);
        if (live->records_before > cursor->record_index || !live->text.length || !has_room)
            continue;
        Event whole = {.agent = live->agent,
                       .trace_id = live->trace_id,
                       .at_ms = clock_unix_ms(),
                       .message.id = live->id};
        send_text(reading, &whole, live->text.data, live->text.length);
    }
}

void cursor_read(Cursor *cursor, size_t end, EventSink *sink, void *user) {
    const Run *run = cursor->run;
    Reading reading = {.cursor = cursor, .sink = sink, .user = user, .wants_more = true};
    discard_lost_messages(&reading);
    /* Only what is on disk: after a crash, another record could get the index of one that was not. */
    while (reading.wants_more && cursor->record_index < MIN(end, run->synced)) {
        reading.visited = 0;
        events_visit(&run->state, run->records.items[cursor->record_index], send_event, &reading);
        cursor->record_index++;
        cursor->event_index = 0;
    }
    if (cursor->record_index < end)
        send_live_texts(&reading);
}
