/* A remote task, shown in our tree as a child's run. Only its text is taken: every event, id and name is made
 * here, so that it can pass for no other agent, ask for no approval and report no usage. */
#pragma once

#include "agentd/run/child.h"

typedef struct {
    Run *run;
    Child *child;
    Map artifacts;
    json_t *said; /* digests of the texts on record, which a second look at the task must not repeat */
    size_t bytes;
} Mirror;

/* Starts the child's run, unless it has started before. */
void mirror_open(Mirror *mirror, Run *run, Child *child);
void mirror_clear(Mirror *mirror);

/* These also fail once the task has said more than the limit. */
MUST_USE Error *mirror_artifact(Mirror *mirror, const json_t *artifact, bool append);
MUST_USE Error *mirror_message(Mirror *mirror, const json_t *message);
/* Puts the artifacts' text so far on record. */
void mirror_flush(Mirror *mirror);

/* Ends the child. Its answer is its artifacts, or else `last_words`, a message or NULL. Takes `why_not`. */
void mirror_end(Mirror *mirror, const json_t *last_words, Error *why_not);
