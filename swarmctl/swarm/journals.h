#pragma once

#include "lib/base/base.h"

/* After `up`: warns of each journal that is damaged, or was lost since the pool `before` (or NULL).
 * `outcomes` says by agent what `up` did. */
void journals_report(const json_t *pool, const json_t *before, const json_t *outcomes);
