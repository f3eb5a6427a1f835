/* A model that an administrator chose over the file's. It is kept in the journal and laid over each spec, so
 * it outlasts restarts, `up` and `down`. */
#pragma once

#include "lib/base/base.h"

Op *chosen_model_load_start(Then then);
/* `spec` as it is to be run. With a choice, it has `chosen_model`: {model, by, at, instead_of, in_force}. The
 * caller owns it. */
json_t *chosen_model_over(const json_t *spec);
/* The labels of the models that the agent has a key for. The caller owns the array. */
json_t *chosen_model_options(void);
