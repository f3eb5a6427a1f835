/* The link to a remote A2A agent. link.c decides what to send, and task.c reads what comes back. */
#pragma once

#include "agentd/run/link.h"
#include "agentd/run/remote/mirror.h"
#include "lib/net/a2a.h"

typedef struct {
    Link base;
    Mirror mirror;
    /* What a restart must know, as the child's "remote" records amount to it:
     *   task, context  its ids, once it has named them
     *   sent           how many messages may have reached it: the first, then an answer to each question
     *   asked          how many questions it has put; `question` tells the last from any other */
    json_t *facts;
    size_t facts_place; /* the count of records that they stand on */
    json_t *endpoint;
    Op *call, *stream;
    bool is_cleared_to_send; /* the next message is on record as sent, and is not yet */
    bool is_current;         /* the task has just been looked at */
    bool cancel_sent, cannot_stream;
    char *refusal; /* of the last answer */
} RemoteLink;

/* Records these facts, which are taken. */
void remote_note(RemoteLink *link, json_t *facts);
/* The id of the child's message of this number, from 0; also the key of the question that it answers. The
 * caller frees it. */
MUST_USE char *remote_message_id(const RemoteLink *link, int64_t number);
/* Ends the child with `why`, which is taken. If it may still be at work, it will be cancelled. */
void remote_give_up(RemoteLink *link, Error *why);

/* Takes in a task, a message or an update. `is_reply` says that it follows from our last message, so that a
 * question in it is a new one. */
MUST_USE Error *remote_take(RemoteLink *link, const json_t *result, bool is_reply);
/* Whether the last question has no answer that was sent. */
bool remote_awaits_answer(const RemoteLink *link);
