/* The daemon's side of one way to search. What a model costs is charged to `agent`. The strategy is borrowed
 * until the Op is done. */
#pragma once

#include "agentd/model/patience.h"
#include "agentd/tools/rag/options.h"

/* Scans the documents, and embeds what is new. Gives a ScanReport's JSON. It retries for as long as the
 * agent's current limits say, whatever `patience` has. */
Op *strategy_refresh_start(Agent *agent, const Strategy *strategy, const Patience *patience, bool is_first,
                           Then then);
/* Gives the JSON of FoundHits. */
Op *strategy_search_start(Agent *agent, const Strategy *strategy, const Patience *patience, const char *query,
                          Then then);
