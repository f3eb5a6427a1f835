/* The context size that a local server really gives a model, which is seldom the model's own. */
#pragma once

#include "lib/base/base.h"

/* Gives the size in tokens, or nothing if the server does not say. For a model with a `probe`. Fails only if
 * the server cannot be reached. */
Op *window_learn_start(const json_t *model, uint64_t idle_ms, Then then);
void windows_close(void);
