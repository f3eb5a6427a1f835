/* What a remote A2A agent says of its task, decoded: the task itself, a message, or an update of the task's
 * status or of an artifact. Only ids, the state and text are kept. Any JSON may be decoded. The ids are
 * borrowed from it. */
#pragma once

#include "lib/net/a2a.h"
#include "lib/spec/lists.h"

typedef struct {
    bool is_present, is_from_agent;
    const char *id; /* or NULL */
    Buf text;       /* of all its parts */
} RemoteMessage;

typedef enum {
    REMOTE_PART_ANSWER,
    REMOTE_PART_WORKING,     /* a thought or a tool call, which is no part of the answer */
    REMOTE_PART_TOOL_RESULT, /* likewise, unless there is no other answer */
} RemotePartKind;

typedef struct {
    RemotePartKind kind;
    Buf text;
    bool is_text;  /* else `text` stands for data or a file */
    bool is_delta; /* it will come again, as part of the whole text, in another artifact */
} RemotePart;

typedef struct {
    const char *id; /* or NULL */
    LIST_OF(RemotePart) parts;
} RemoteArtifact;

typedef struct {
    A2aKind kind;
    const char *task_id, *context_id; /* or NULL */
    A2aState state;
    RemoteMessage status_message;
    RemoteMessage last_message; /* the message itself; or the agent's, if one ends the task's history */
    LIST_OF(RemoteArtifact) artifacts; /* a task's, or the one that is updated */
    bool appends;                      /* to that artifact */
} RemoteUpdate;

/* Fills a zeroed update from a JSON-RPC result. After a failure there is nothing to clear. */
MUST_USE Error *remote_update_read(const json_t *result, RemoteUpdate *out);
/* Looks in a page of ListTasks for the task that has this message. Gives only its ids, as a listed task has
 * no artifacts, so there is nothing to clear. */
bool remote_update_find(const json_t *page, const char *message_id, RemoteUpdate *out);
void remote_update_clear(RemoteUpdate *update);
