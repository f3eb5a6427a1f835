/* Has a model summarise the start of a history that has grown too long. */
#pragma once

#include "agentd/model/fit.h"
#include "agentd/model/prompt.h"

/* The request for a summary of what `fit` folds. It is plain text, with no tools, so any model can take it.
 * The caller frees its history. */
Prompt compaction_prompt(const json_t *model, const History *history, const Space *space, const Fit *fit);
/* The compaction message, from the model's reply to that. The caller owns it. */
json_t *compaction_message(const History *history, const Fit *fit, const json_t *reply);
