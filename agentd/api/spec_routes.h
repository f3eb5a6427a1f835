/* The spec that the daemon runs, from its file and from PUT or PATCH /spec. */
#pragma once

#include "lib/base/base.h"

/* Reads and checks it. `path` must last, as new specs are saved there. The caller owns `*spec`. */
MUST_USE Error *spec_file_read(const char *path, json_t **spec);
/* The journal must be open. */
void spec_put_in_force(const json_t *spec);
/* The one in force, before a chosen model was laid over it. Borrowed. */
const json_t *spec_as_given(void);
