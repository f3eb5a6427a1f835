/* For `semantic-embeddings`: a chat model says what each chunk is about, and that is what gets embedded. */
#pragma once

#include "lib/base/base.h"

/* Gives each of the pending `chunks` (index.h) that has no `summary` one, in place, and keeps it in the
 * index. The cost counts toward the day's. Both are borrowed until the Op is done. */
Op *summaries_start(const json_t *strategy, const json_t *chunks, Then then);
