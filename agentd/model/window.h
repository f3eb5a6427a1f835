/* The context size that a local server really gives a model, which is seldom the model's own. */
#pragma once

#include "agentd/model/expiring.h"
#include "lib/spec/model.h"

/* Gives the size in tokens, or nothing if the server does not say. For a model with a `probe`. Fails only if
 * the server cannot be reached or is loading. `known` is a cache; it and `model` are borrowed until done. */
Op *window_learn_start(ExpiringNumbers *known, const Model *model, uint64_t idle_ms, Then then);
