/* Has a model summarise the start of a history that has grown too long. */
#pragma once

#include "agentd/model/fit.h"
#include "agentd/model/prompt.h"

/* The request for a summary of the entries before `fit->compact_before`. It is plain text, with no tools, so
 * any model can take it. The caller frees its history. */
Prompt compaction_prompt(const Model *model, const History *history, const ContextLimits *limits,
                         const Fit *fit);
/* Fails if the model's reply to that holds no summary, so that nothing is dropped without one. */
MUST_USE Error *compaction_check(const Message *reply);
/* The compaction message, from a reply that passed. The caller releases it. */
Message *compaction_message(const History *history, const Fit *fit, const Message *reply);
