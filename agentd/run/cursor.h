/* A listener's position in a run's events. It is all that a listener costs: live events, a replay and a
 * reconnect are the same read from the run's synced records and its live text. */
#pragma once

#include "agentd/run/run.h"

typedef struct {
    Run *run;
    /* The next event: its record, and its position among that record's events. */
    size_t record_index, event_index;
    Map open_messages; /* those that were begun and not ended, by id */
    Buf id;
} Cursor;

/* Gets each event's wire form, with the id that resumes after it. Returns false when it has enough for now.
 */
typedef bool EventSink(const json_t *event, const char *id, void *user);

/* `id` is a Last-Event-ID, or NULL for the start. The run is borrowed. Clear the cursor even on failure. */
MUST_USE Error *cursor_init(Cursor *cursor, Run *run, const char *id);
void cursor_clear(Cursor *cursor);
/* Whether a read may give anything. */
bool cursor_may_have_events(const Cursor *cursor);
/* Reads no further than the record before `end`. */
void cursor_read(Cursor *cursor, size_t end, EventSink *sink, void *user);
