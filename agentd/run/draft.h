/* Text that is still arriving, from the run's model or a child's. It is streamed but not journaled: a draft
 * ends in a record with the same message id, or else listeners are told to drop it. */
#pragma once

#include "agentd/run/run.h"

typedef struct Draft {
    TAILQ_ENTRY(Draft) link;
    const void *source;
    char *id, *agent, *trace_id;
    size_t place; /* the count of records before it */
    Buf text;     /* redacted */
    Buf held;     /* what may be the start of a secret */
} Draft;

Draft *draft_open(Run *run, const void *source, const char *id, const char *agent, const char *trace_id);
Draft *draft_find(const Run *run, const char *id);
void draft_add(Run *run, Draft *draft, const char *text, size_t length);
void draft_close(Run *run, Draft *draft);
/* Closes those of one source. */
void drafts_drop(Run *run, const void *source);
void drafts_clear(Run *run);
