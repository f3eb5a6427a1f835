/* The swarm's Tasks, at the front door: those of its spec, and those created since. See lib/spec/task.h. */
#pragma once

#include "lib/base/base.h"

Op *catalog_load_start(Then then);
/* From name to definition, with its `source`. The caller owns it. */
json_t *catalog_all(void);
/* Borrowed until the loop's next turn, or NULL. */
const json_t *catalog_find(const char *name);
MAKES_ERROR Error *catalog_not_found(const char *name);
