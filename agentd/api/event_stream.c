/* A stream shows only what is on disk, and text that is still arriving. It holds a cursor and no buffer: the
 * server pulls from it when the client has taken what came before, and a change to the run only wakes it. The
 * cursor is loaded only then too, and is unloaded if the client stalls. */
#include "agentd/api/event_stream.h"

#include "agentd/run/cursor.h"
#include "agentd/store/store.h"
#include "lib/base/log.h"
#include "lib/net/sse.h"

enum { BATCH_BYTES = 64 * 1024, LINE_BYTES = 200, STALLED_MS = 1000 };

typedef struct {
    Op op;
    Exchange *exchange;
    StreamFormat format;
    Watcher watcher;
    Cursor cursor;
    Buf *out;
    Soon opening;
    Timer stall;
    Op *loading; /* the cursor must not be read meanwhile */
    bool is_open, has_reported_fault, is_cut_short;
} Stream;

static bool write_event(const Stream *stream, const json_t *json, const char *id) {
    if (!stream->format.write_event) {
        sse_add(stream->out, id, json);
        return true;
    }
    Event event = event_from_json(json);
    return stream->format.write_event(&event, id, stream->out, stream->op.then.user);
}

static bool add_event(const json_t *event, const char *id, void *user) {
    Stream *stream = user;
    stream->is_cut_short = stream->is_cut_short || !write_event(stream, event, id);
    return !stream->is_cut_short && stream->out->length < BATCH_BYTES;
}

/* The one event that cannot come from the journal. */
static void report_fault(Stream *stream) {
    const Run *run = stream->cursor.run;
    const Error *fault = store_fault(run->agent->store);
    if (fault && !stream->has_reported_fault) {
        AUTO(json_t) event = event_to_json(&(Event){.type = EVENT_NOTICE,
                                                    .agent = run->agent->name,
                                                    .trace_id = run->trace_id,
                                                    .notice = {fault->code, fault->message, fault->remedy}});
        add_event(event, NULL, stream);
    }
    stream->has_reported_fault = fault;
}

/* The count of records that the stream takes, as far as that is known. */
static size_t end_of(const Stream *stream) {
    const RunState *state = &stream->cursor.run->state;
    if (state->end && !stream->format.whole_tree)
        return state->end_index + 1;
    bool is_over =
        state->end ? !state->running_children : stream->format.stops_to_ask && state->status == RUN_WAITING;
    return is_over ? state->record_count : SIZE_MAX;
}

static void open_stream(void *self);

/* The reply can still be an error if the first page cannot be read. */
static void loaded(Error *err, json_t *nothing, void *self) {
    Stream *stream = self;
    json_decref(nothing);
    stream->loading = NULL;
    if (op_stopped(&stream->op) || (err && !stream->is_open)) {
        op_finish(&stream->op, err, NULL);
    } else if (err) {
        log_warn(stream->cursor.run->trace_id, "a stream of its events was broken off: %s", err->message);
        error_free(err);
        exchange_abort(stream->exchange);
    } else if (stream->is_open) {
        exchange_wake(stream->exchange);
    } else {
        open_stream(stream);
    }
}

static void unload(void *self) {
    Stream *stream = self;
    timer_clear(&stream->stall);
    if (!stream->loading)
        cursor_unload(&stream->cursor);
}

static bool is_loading(Stream *stream) {
    stream->loading =
        stream->loading ?: cursor_load_start(&stream->cursor, end_of(stream), THEN(stream, loaded));
    return stream->loading;
}

static bool pull(Buf *out, void *user) {
    Stream *stream = user;
    size_t end = end_of(stream);
    stream->out = out;
    if (stream->format.introduce)
        MOVE(stream->format.introduce)(out, stream->op.then.user);
    if (is_loading(stream))
        return true;
    cursor_read(&stream->cursor, end, add_event, stream);
    if (stream->cursor.record_index < end)
        report_fault(stream);
    else if (stream->format.conclude && !stream->is_cut_short)
        stream->format.conclude(stream->cursor.run, out, stream->op.then.user);
    bool goes_on = stream->cursor.record_index < end && !stream->is_cut_short;
    if (goes_on && !out->length) /* no pull follows by itself */
        is_loading(stream);
    else if (goes_on && stream->cursor.page.records.count)
        timer_set(&stream->stall, STALLED_MS, unload, stream);
    return goes_on;
}

static void open_stream(void *self) {
    Stream *stream = self;
    if (op_stopped(&stream->op) || stream->is_open || is_loading(stream))
        return;
    stream->is_open = true;
    exchange_stream_now(stream->exchange, 200, "text/event-stream", pull, stream);
}

/* Even the head of the reply waits until the run is on disk. */
static void stream_check(void *self) {
    Stream *stream = self;
    const Run *run = stream->cursor.run;
    if (!stream->is_open && (run->synced || store_fault(stream->cursor.run->agent->store)))
        soon_set(&stream->opening, open_stream, stream);
    else if (stream->is_open &&
             (cursor_may_have_events(&stream->cursor) || store_fault(stream->cursor.run->agent->store)))
        exchange_wake(stream->exchange);
}

static void stream_clear(void *self) {
    Stream *stream = self;
    soon_clear(&stream->opening);
    timer_clear(&stream->stall);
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
    stream->cursor.takes_previews =
        format->write_event ? !format->wants_whole_texts : request->caller.kind == ALLOW_PEER;
    if (err)
        op_finish(&stream->op, err, NULL);
    else
        stream_check(stream);
    return &stream->op;
}

bool event_is_from_answerer(const Run *run, const Event *event) {
    if (text_is(event->trace_id, run->trace_id))
        return true;
    return state_held_conversation(&run->state, event->trace_id ?: "");
}

static char *news_in(const Event *event) {
    const char *agent = event->agent ?: "";
    switch (event->type) {
    case EVENT_RUN_STARTED:
        return xformat("%s has started", agent);
    case EVENT_CALL_START:
        return xformat("%s calls %s", agent, event->call.name ?: "a tool");
    case EVENT_STEP_FINISHED:
        return xformat("%s: %s", event->step.agent ?: "", run_status_name(event->step.status));
    case EVENT_RETRY:
        return xformat("%s tries its model again", agent);
    case EVENT_WAITING:
        return event->waiting.message ? xformat("%s waits for %s", agent, event->waiting.message) : NULL;
    case EVENT_QUESTION:
        return xformat("%s waits for a person: question %s", agent, event->question.id ?: "");
    case EVENT_NOTICE:
        return xformat("%s: %s", agent, event->notice.message ?: "");
    default:
        return NULL;
    }
}

char *event_describe(const Event *event) {
    AUTO(char) news = news_in(event);
    if (!news)
        return NULL;
    Buf line = {0};
    text_add_excerpt(&line, news, LINE_BYTES);
    return buf_take(&line);
}
