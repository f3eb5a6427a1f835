/* For `semantic-embeddings`: a chat model says what each chunk is about, and that is what gets embedded. */
#pragma once

#include "agentd/model/patience.h"
#include "agentd/tools/rag/index.h"

/* Gives each of the pending `chunks` that has no `summary` one, in place, and keeps it in the
 * index. The cost counts toward the day's. All are borrowed until the Op is done. */
Op *summaries_start(Agent *agent, const Strategy *strategy, const Patience *patience, RagChunks *chunks,
                    Then then);
