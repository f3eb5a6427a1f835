/* Decides what of a history goes into a request, so that it fits the model's context. */
#pragma once

#include "agentd/model/entries.h"

/* All in tokens, but for `max_items`. */
typedef struct {
    int64_t window;
    bool is_exact;                 /* the window is known, and the server may not report an overflow */
    int64_t reply;                 /* to leave free */
    int64_t fixed;                 /* the system prompt and the tools */
    int64_t overflow_limit;        /* after an overflow, the most for all messages but the input; else 0 */
    int64_t max_tokens, max_items; /* the agent's own limits on its history, or 0 */
} ContextLimits;

typedef struct {
    HistoryView view;
    size_t compact_before; /* if not 0, the entries before this one must be summarised first */
    int64_t room;          /* for all messages but the input */
    int64_t flexible;      /* what they take */
    int64_t tokens;        /* of the whole request */
} Fit;

/* All that the agent's own limits may let a model see of this history, now or after more messages. */
HistoryView fit_widest_view(const History *history, const HistoryLimits *limits);
/* Fails if the prompt cannot fit. */
MUST_USE Error *fit_history(const History *history, const ContextLimits *limits, Fit *out);
