/* Text that is still arriving, from the run's model or a child's. It is streamed but not journaled: it
 * ends in a record with the same message id, or else listeners are told to drop it. */
#pragma once

#include "agentd/run/run.h"

typedef struct LiveText {
    TAILQ_ENTRY(LiveText) link;
    const void *source; /* the run itself, or the Child that sends it */
    char *id, *agent, *trace_id;
    size_t records_before;
    Buf text;     /* redacted */
    Buf held;     /* what may be the start of a secret */
    size_t shown; /* bytes of `held` that are in `text` already */
} LiveText;

LiveText *live_text_open(Run *run, const void *source, const char *id, const char *agent,
                         const char *trace_id);
LiveText *live_text_find(const Run *run, const char *id);
void live_text_add(Run *run, LiveText *live, const char *text, size_t length);
/* No more follows, so what was held is no secret. */
void live_text_finish(LiveText *live);
void live_text_close(Run *run, LiveText *live);
/* Closes those of one source. */
void live_texts_drop(Run *run, const void *source);
void live_texts_clear(Run *run);
