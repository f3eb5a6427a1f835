/* Work that a toolset does by itself, outside any call. */
#pragma once

#include "lib/base/base.h"

/* An Op to be the parent of that work. It lasts until it is closed. */
Op *chores_new(void);
/* For `close_start`: cancels the work, and is done when none of it can touch the toolset any more.
 * `last` (or NULL) runs just before. */
Op *chores_close_start(Op *chores, Callback *last, void *user, Then then);

/* The pause before the next try, given the last pause (0 at first) and how long the last try worked. */
uint64_t chores_pause_ms(uint64_t last_ms, uint64_t worked_ms);
