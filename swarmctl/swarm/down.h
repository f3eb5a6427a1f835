#pragma once

#include "lib/base/base.h"

/* Sees a swarm whose agents have stopped, while its state is still there. */
typedef Error *LastLook(const json_t *pool, const void *user);
/* Like swarm_down() with `volumes`, but nothing is deleted if `look` fails. */
MUST_USE Error *swarm_delete(const json_t *pool, LastLook *look, const void *user);
