/* The earlier messages that a request brings. A chat client sends its whole conversation each time, so a run
 * stores only what follows the longest start that one of the caller's earlier runs was given. */
#pragma once

#include "agentd/model/message.h"
#include "agentd/run/agent.h"
#include "agentd/run/record.h"
#include "lib/base/id.h"

/* A zeroed one is no history. */
typedef struct {
    int64_t base;                 /* the number of that earlier run, or 0 */
    MessageList messages;         /* those that follow its history */
    Id digest;                    /* of the caller and all the messages */
    OptionalInt pruned_before_ms; /* when it was looked for */
} GivenHistory;

/* `messages` is the `history` of POST /invoke, or NULL; it is borrowed until done. `thread_id` may be NULL.
 * Fills the zeroed `*out`, or leaves it empty if the thread has messages of its own. */
Op *given_history_find_start(const Agent *agent, const char *caller, const char *thread_id,
                             const json_t *messages, GivenHistory *out, Then then);
/* Whether a prune has begun since the search, and may remove what it found. If so, search again. */
bool given_history_is_stale(const Agent *agent, const GivenHistory *history);
void given_history_clear(GivenHistory *history);
