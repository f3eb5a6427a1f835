/* The one place where a request is checked against its route's description (openapi.h). */
#pragma once

#include "agentd/api/route.h"

/* Checks the query and the body, so that nothing that was sent is ignored. ERR_INVALID names the parameter or
 * field. Other protocols' routes take whatever their clients add, and refuse in their protocol's own form. */
MUST_USE Error *request_validate(const Request *request);
/* The same for a body alone, which is an object. */
MUST_USE Error *route_check_body(const Route *route, const json_t *body, bool from_peer);
