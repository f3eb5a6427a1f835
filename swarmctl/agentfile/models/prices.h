/* What models cost, by their names. */
#pragma once

#include "lib/base/base.h"

/* {context_window, price} for a plain name, or NULL. `provider` is a preset's name, or NULL. Borrowed. */
const json_t *prices_find(const char *provider, const char *name);
/* For a name that is not listed: the price of the dearest model in its family, with that model's name as
 * `of`. NULL if it has no family. The caller owns it. */
json_t *prices_assume(const char *provider, const char *name);
/* If any of a swarm's resolved `agents` has a cost limit, warns of each model whose price is unknown. */
void prices_warn_of_unknown(const json_t *agents);
