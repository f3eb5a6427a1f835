/* Looks names up with the system's resolver, off the loop. */
#pragma once

#include "lib/base/base.h"

typedef struct Resolver Resolver;

Resolver *resolver_new(void);
/* After all its Ops are done. */
void resolver_free(Resolver *resolver);

/* Gives an array of addresses, written as a Destination's host is, or fails with ERR_UNAVAILABLE. Where the
 * answer `is_optional`, a name server that is silent costs a short wait, and then none for a minute. */
Op *resolver_start(Resolver *resolver, const char *name, bool is_optional, Then then);
