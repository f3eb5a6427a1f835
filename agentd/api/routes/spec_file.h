/* Where the spec is kept between starts. */
#pragma once

#include "agentd/launch/launch.h"

/* Reads and checks it. `launch` must last. The caller owns `*spec`. */
MUST_USE Error *spec_file_read(const Launch *launch, json_t **spec);
/* It is small and rare enough to write from the loop. */
MUST_USE Error *spec_file_write(const json_t *spec);
