/* The link to a remote A2A agent. link.c decides what to send, and task.c reads what comes back. */
#pragma once

#include "agentd/run/link.h"
#include "agentd/run/remote/endpoint.h"
#include "agentd/run/remote/mirror.h"

typedef struct {
    Link base;
    Mirror mirror;
    const RemoteFacts *facts; /* the child's, which its records keep up to date */
    size_t facts_index;       /* of the latest of those records */
    RemoteEndpoint endpoint;
    Op *call, *stream;
    bool is_send_pending; /* the next message is on record as sent, but has not left yet */
    bool is_current;      /* the task has just been fetched */
    bool cancel_sent, cannot_stream;
    char *refusal; /* of the last answer */
} RemoteLink;

/* Records how many messages may have reached the agent. */
void remote_note_sent(RemoteLink *link, int64_t sent);
/* Whether any message may have reached the agent. */
bool remote_may_have_task(const RemoteLink *link);
/* The id of the child's message of this number, from 0; also the key of the question that it answers. The
 * caller frees it. */
MUST_USE char *remote_message_id(const RemoteLink *link, int64_t number);
/* Ends the child with `why`, which is taken. If it may still be at work, it will be cancelled. */
void remote_give_up(RemoteLink *link, Error *why);

/* Acts on `update`. `is_reply` says that it follows from our last message, so that a
 * question in it is a new one. */
MUST_USE Error *remote_take(RemoteLink *link, const RemoteUpdate *update, bool is_reply);
/* Whether the last question has no answer that was sent. */
bool remote_awaits_answer(const RemoteLink *link);
