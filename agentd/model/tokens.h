/* Token counts without a tokenizer. */
#pragma once

#include "lib/base/base.h"

/* About what tokens_clip() adds to a text that it cuts. */
enum { CLIP_NOTE_TOKENS = 24 };

int64_t tokens_in(const char *text, size_t length);
/* A JSON string, with as much of its middle replaced by a note as it takes to have `limit` tokens left. The
 * caller owns it. */
json_t *tokens_clip(const json_t *text, int64_t limit);
