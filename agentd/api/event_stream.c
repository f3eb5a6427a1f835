#include "agentd/api/event_stream.h"

#include "agentd/run/cursor.h"
#include "agentd/run/events.h"
#include "agentd/store/store.h"

enum { BATCH_BYTES = 64 * 1024, LINE_BYTES = 200 };

typedef struct {
    Op op;
    Exchange *exchange;
    StreamFormat format;
    Watcher watcher;
    Cursor cursor;
    Buf *out;
    Soon opening;
    bool is_open, has_reported_fault, is_cut_short;
} Stream;

static bool add_event(const json_t *event, const char *id, void *user) {
    Stream *stream = user;
    stream->is_cut_short =
        stream->is_cut_short || !stream->format.translate(event, id, stream->out, stream->op.then.user);
    return !stream->is_cut_short && stream->out->length < BATCH_BYTES;
}

/* The one event that cannot come from the journal. */
static void report_fault(Stream *stream) {
    const Error *fault = store_fault(stream->cursor.run->agent->store);
    if (fault && !stream->has_reported_fault) {
        AUTO(json_t) event = event_custom("notice", stream->cursor.run->agent->name,
                                          stream->cursor.run->trace_id, error_to_json(fault));
        add_event(event, NULL, stream);
    }
    stream->has_reported_fault = fault;
}

/* The count of records that the stream takes, as far as that is known. */
static size_t end_of(const Stream *stream) {
    const RunState *state = &stream->cursor.run->state;
    if (state->ended && !stream->format.whole_tree)
        return state->ended_place + 1;
    bool is_over = state->ended ? !state->running_children
                                : stream->format.stops_to_ask && text_is(state_status(state), "waiting");
    return is_over ? json_array_size(state->records) : SIZE_MAX;
}

static bool pull(Buf *out, void *user) {
    Stream *stream = user;
    size_t end = end_of(stream);
    stream->out = out;
    if (stream->format.introduce)
        MOVE(stream->format.introduce)(out, stream->op.then.user);
    cursor_read(&stream->cursor, end, add_event, stream);
    if (stream->cursor.place < end)
        report_fault(stream);
    else if (stream->format.conclude && !stream->is_cut_short)
        stream->format.conclude(stream->cursor.run, out, stream->op.then.user);
    return stream->cursor.place < end && !stream->is_cut_short;
}

static void open_stream(void *self) {
    Stream *stream = self;
    stream->is_open = true;
    if (!op_stopped(&stream->op))
        exchange_stream_now(stream->exchange, 200, "text/event-stream", pull, stream);
}

/* Even the head of the reply waits until the run is on disk. */
static void stream_check(void *self) {
    Stream *stream = self;
    const Run *run = stream->cursor.run;
    if (!stream->is_open && (run->synced || store_fault(stream->cursor.run->agent->store)))
        soon_set(&stream->opening, open_stream, stream);
    else if (stream->is_open &&
             (stream->cursor.place < run->synced || !TAILQ_EMPTY(&run->live_texts) ||
              json_object_size(stream->cursor.open) || store_fault(stream->cursor.run->agent->store)))
        exchange_wake(stream->exchange);
}

static void stream_clear(void *self) {
    Stream *stream = self;
    soon_clear(&stream->opening);
    cursor_clear(&stream->cursor);
    run_unwatch(stream->cursor.run, &stream->watcher);
}

Op *event_stream_start(Request *request, Run *run, const StreamFormat *format, Then then) {
    static const OpType type = {.size = sizeof(Stream), .clear = stream_clear};
    Stream *stream = op_new(&type, then);
    stream->exchange = request->exchange;
    stream->format = *format;
    run_watch(run, &stream->watcher, stream_check, stream);
    Error *err = cursor_init(&stream->cursor, run, format->after);
    if (err)
        op_finish(&stream->op, err, NULL);
    else
        stream_check(stream);
    return &stream->op;
}

bool event_is_from_answerer(const Run *run, const json_t *event) {
    const char *trace_id = jstr_or(event, "trace_id", "");
    if (text_is(trace_id, run->trace_id))
        return true;
    const Child *child = map_get(&run->state.children_by_key, trace_id);
    return child && jget(jget(child->started, "request"), "conversation");
}

static char *news_in(const json_t *event) {
    const char *agent = jstr_or(event, "agent", "");
    const json_t *value = jget(event, "value");
    if (jstr_is(event, "type", "RUN_STARTED"))
        return xformat("%s has started", agent);
    if (jstr_is(event, "type", "TOOL_CALL_START"))
        return xformat("%s calls %s", agent, jstr_or(event, "toolCallName", "a tool"));
    if (jstr_is(event, "type", "STEP_FINISHED"))
        return xformat("%s: %s", jstr_or(event, "stepName", ""), jstr_or(event, "status", "ended"));
    if (jstr_is(event, "name", "retry"))
        return xformat("%s tries its model again", agent);
    if (jstr_is(event, "name", "question"))
        return xformat("%s waits for a person: question %s", agent, jstr_or(value, "id", ""));
    return jstr_is(event, "name", "notice") ? xformat("%s: %s", agent, jstr_or(value, "message", "")) : NULL;
}

char *event_describe(const json_t *event) {
    AUTO(char) news = news_in(event);
    if (!news)
        return NULL;
    Buf line = {0};
    text_add_excerpt(&line, news, LINE_BYTES);
    return buf_take(&line);
}
