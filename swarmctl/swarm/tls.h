/* Whatever leaves a host is TLS, under a certificate authority of the swarm's own. */
#pragma once

#include "swarmctl/swarm/pool.h"

/* Gives `tls` (see docs/spec.md) to each agent of a prepared plan whose URL is https. The authority and the
 * certificates are kept in the pool's `tls`, so that they change only when an address does. */
MUST_USE Error *tls_plan(Plan *plan, Pool *pool);
/* The authority's certificate in PEM, or NULL. Borrowed. */
const char *tls_authority(const Pool *pool);
