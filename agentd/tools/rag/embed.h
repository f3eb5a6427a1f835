/* Embeddings through a provider's API: OpenAI's form, or Gemini's. */
#pragma once

#include "lib/base/base.h"

/* Asks for the embeddings of `texts`, trying again while that may help, and counts the cost toward the day's.
 * The reply, which is megabytes of numbers, goes unparsed to the tool host's `method`, a string constant,
 * whose result this gives. */
Op *embed_start(const json_t *model, const json_t *texts, const char *method, const json_t *params,
                Then then);
