/* The daemon's side of one way to search. A strategy is {index, model?, chat_model?, prompt?, batch_size?,
 * concurrency?}; see index.h for the first. It is borrowed until the Op is done. */
#pragma once

#include "lib/base/base.h"

/* Scans the documents, and embeds what is new. Gives the scan's result. */
Op *strategy_refresh_start(const json_t *strategy, bool is_first, Then then);
/* Gives hits. */
Op *strategy_search_start(const json_t *strategy, const char *query, Then then);
