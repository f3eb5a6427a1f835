/* The daemon's side of one way to search. What a model costs is charged to `agent`. The strategy is borrowed
 * until the Op is done. */
#pragma once

#include "agentd/tools/rag/options.h"

/* Scans the documents, and embeds what is new. Gives a ScanReport's JSON. */
Op *strategy_refresh_start(Agent *agent, const Strategy *strategy, bool is_first, Then then);
/* Gives the JSON of FoundHits. */
Op *strategy_search_start(Agent *agent, const Strategy *strategy, const char *query, Then then);
