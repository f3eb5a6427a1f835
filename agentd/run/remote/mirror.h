/* A remote task, shown in our tree as a child's run. Only its text is taken: every event, id and name is made
 * here, so that it can pass for no other agent, ask for no approval and report no usage. */
#pragma once

#include "agentd/run/child.h"
#include "agentd/run/live_text.h"
#include "agentd/run/remote/update.h"

typedef struct {
    Buf text;
    LiveText *live;   /* the part of it that is not on record */
    bool needs_break; /* before more text, as its last part was not text */
} MirroredArtifact;

typedef struct {
    Run *run;
    Child *child;
    Map artifacts;
    MirroredArtifact draft; /* deltas that will come again, whole, in an artifact */
    Buf tool_result;        /* its own last one, which is the answer if there is no other */
    size_t bytes;           /* of text that it has sent */
} Mirror;

/* Starts the child's run, unless it has started before. */
void mirror_open(Mirror *mirror, Run *run, Child *child);
void mirror_clear(Mirror *mirror);

/* These also fail once the task has said more than the limit. */
MUST_USE Error *mirror_artifacts(Mirror *mirror, const RemoteUpdate *update);
MUST_USE Error *mirror_message(Mirror *mirror, const RemoteMessage *message);
/* Puts the artifacts' text so far on record. */
void mirror_flush(Mirror *mirror);

/* Ends the child, with its artifacts as the answer, or else its last message. `last` is the update that ends
 * it. Takes `why_not`, which is NULL if it completed. */
void mirror_end(Mirror *mirror, const RemoteUpdate *last, Error *why_not);
