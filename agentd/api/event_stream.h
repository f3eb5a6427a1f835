/* A run's events as the reply to a request, in whatever form its protocol gives them. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/event.h"
#include "agentd/run/run.h"

/* Callbacks get the Then's `user`. They append to `out`, and must not change the run. */
typedef struct {
    /* Optional: what comes last, once the run has ended or stopped to ask. */
    void (*conclude)(const Run *run, Buf *out, void *user);
    /* Optional: what comes first, and waits for no event. */
    void (*introduce)(Buf *out, void *user);
    /* Sees each event of the tree, with the id that resumes after it (or NULL). False ends the stream.
     * Without it, events are sent as they are. */
    bool (*write_event)(const Event *event, const char *id, Buf *out, void *user);
    const char *after; /* an event's id; NULL for the start */
    bool stops_to_ask; /* ends as soon as the run waits for a person */
    /* For `write_event`: without it, long texts that are not the answerer's may come as previews. */
    bool wants_whole_texts;
    bool whole_tree; /* goes on past the run's end, until its background agents' */
} StreamFormat;

/* Replies with text/event-stream, and ends with the exchange. The run is borrowed until then. */
Op *event_stream_start(Request *request, Run *run, const StreamFormat *format, Then then);

/* Whether the event is from the agent that gives the run's answer: its own, or one that took the conversation
 * over. Such text may still be no part of the answer, and a `discard` event may take it back. */
bool event_is_from_answerer(const Run *run, const Event *event);
/* One printable line for a person who watches, such as "writer calls shell"; NULL for an event that is no
 * news. The caller frees it. */
MUST_USE char *event_describe(const Event *event);
