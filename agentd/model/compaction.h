/* Has a model summarise the start of a history that has grown too long. */
#pragma once

#include "agentd/model/fit.h"
#include "agentd/model/prompt.h"

/* The request for a summary of what `fit` folds. It is plain text, with no tools, so any model can take it.
 * The caller frees its history. */
Prompt compaction_prompt(const json_t *model, const History *history, const Space *space, const Fit *fit);
/* Fails if the model's reply to that holds no summary, so that nothing is folded away without one. */
MUST_USE Error *compaction_check(const json_t *reply);
/* The compaction message, from a reply that passed. The caller owns it. */
json_t *compaction_message(const History *history, const Fit *fit, const json_t *reply);
