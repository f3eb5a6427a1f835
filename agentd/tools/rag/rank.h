/* Puts hits (index.h) in order. `results` is a source's block of that name. */
#pragma once

#include "agentd/toolbox/toolset.h"

/* Joins `lists`, which is [{type, hits}], into one. The caller owns it. */
json_t *rank_fuse(const json_t *lists, const json_t *results);
/* Has the toolset's `reranker` score the first hits, and gives those that are good enough, best first. */
Op *rerank_start(const ToolCall *call, const json_t *hits, Then then);
