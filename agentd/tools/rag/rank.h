/* Puts hits in order. A ranking borrows its hits' texts, so the caller frees only its `items`. */
#pragma once

#include "agentd/tools/rag/index.h"

/* Joins what the strategies found into one ranking. `found` has an item for each, in their order. */
RagHits rank_fuse(const RagOptions *options, const FoundHits *found);
/* Has the toolset's reranker score the first hits. On success, `ranking` is left with those that are good
 * enough, best first. */
Op *rerank_start(const ToolCall *call, RagHits *ranking, Then then);
