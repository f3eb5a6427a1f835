/* The spec that the daemon runs, from its file and from PUT or PATCH /spec. */
#pragma once

#include "lib/base/base.h"

/* The journal must be open. */
void spec_put_in_force(const json_t *spec);
/* The one in force, before a chosen model was laid over it. Borrowed. */
const json_t *spec_as_given(void);
