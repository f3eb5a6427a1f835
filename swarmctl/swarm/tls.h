/* Whatever leaves a host is TLS, under a certificate authority of the swarm's own. */
#pragma once

#include "lib/base/base.h"

/* Gives `tls` (see docs/spec.md) to each agent of a prepared plan whose URL is https. The authority and the
 * certificates are kept in the pool's `tls`, so that they change only when an address does. */
MUST_USE Error *tls_plan(json_t *plan, json_t *pool);
/* The authority's certificate in PEM, or NULL. Borrowed. */
const char *tls_authority(const json_t *pool);
