/* Decides what of a history goes into a request, so that it fits the model's context. */
#pragma once

#include "agentd/model/entries.h"

typedef struct {
    int64_t window;
    bool exact;            /* the window is known, and the server may not report an overflow */
    int64_t reply;         /* tokens to leave free */
    int64_t fixed;         /* the system prompt and the tools */
    int64_t squeeze;       /* after an overflow, the most for all messages but the task; else 0 */
    const json_t *history; /* the agent's {max_tokens?, max_items?}, or NULL */
} Space;

typedef struct {
    View view;
    size_t fold;      /* if not 0, the entries before this one must be summarised first */
    int64_t room;     /* for all messages but the task */
    int64_t flexible; /* what they take */
    int64_t tokens;   /* of the whole request */
} Fit;

/* Fails if the prompt cannot fit. */
MUST_USE Error *fit_history(const History *history, const Space *space, Fit *out);
