/* A remote task, shown in our tree as a child's run. Only its text is taken: every event, id and name is made
 * here, so that it can pass for no other agent, ask for no approval and report no usage. */
#pragma once

#include "agentd/run/child.h"
#include "agentd/run/live_text.h"

typedef struct {
    Buf text;
    LiveText *live;   /* the part of it that is not on record */
    bool needs_break; /* before more text, as its last part was not text */
} Artifact;

typedef struct {
    Run *run;
    Child *child;
    Map artifacts;
    Artifact draft;  /* deltas that will come again, whole, in an artifact */
    Buf tool_result; /* its own last one, which is the answer if there is no other */
    json_t *said;    /* digests of the texts on record, which a second look at the task must not repeat */
    size_t bytes;
} Mirror;

/* Starts the child's run, unless it has started before. */
void mirror_open(Mirror *mirror, Run *run, Child *child);
void mirror_clear(Mirror *mirror);

/* These also fail once the task has said more than the limit. */
MUST_USE Error *mirror_update(Mirror *mirror, const json_t *artifact_update);
MUST_USE Error *mirror_artifacts(Mirror *mirror, const json_t *task);
MUST_USE Error *mirror_message(Mirror *mirror, const json_t *message);
/* Puts the artifacts' text so far on record. */
void mirror_flush(Mirror *mirror);

/* Ends the child. Its answer is its artifacts, or else its last message. `holder` is the task, an update of
 * its status, or the message that stands for a task. Takes `why_not`. */
void mirror_end(Mirror *mirror, const json_t *holder, Error *why_not);
