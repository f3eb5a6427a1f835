/* Embeddings through a provider's API: OpenAI's form, or Gemini's. */
#pragma once

#include "agentd/model/patience.h"
#include "agentd/tools/rag/index.h"

/* Asks for the embeddings of `texts`, through the model's gate, and counts the cost toward the day's.
 * The reply, which is megabytes of numbers, goes unparsed to the tool host's `method`, whose result this
 * gives. Takes `params`, and adds the index's. */
Op *embed_start(Agent *agent, const Strategy *strategy, const Patience *patience, const json_t *texts,
                const HostMethod *method, json_t *params, Then then);
