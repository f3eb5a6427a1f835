/* What a model call used, and what that cost. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    int64_t input; /* `cached` and `cache_write` included */
    int64_t output, cached, cache_write;
} Tokens;

/* A count from a provider's reply, kept within bounds that sums cannot overflow; `fallback` if absent. */
int64_t usage_count(const json_t *object, const char *key, int64_t fallback);
/* The `usage` of model_turn_start(). The caller owns it. */
json_t *usage_of(const json_t *model, const Tokens *tokens);
