/* The process's limit on open files. */
#pragma once

#include "lib/base/error.h"

#define DESCRIPTORS_REMEDY "raise the hard limit on open files (ulimit -Hn), then swarmctl down and up"

/* Raises it as far as is allowed, and returns it. */
unsigned descriptors_raise_limit(void);
/* Fails, with the code `out_of_descriptors`, if none can be opened now. It logs that, at most once a minute.
 */
MUST_USE Error *descriptors_check(void);
