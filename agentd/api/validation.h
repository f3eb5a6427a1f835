#pragma once

#include "agentd/api/route.h"

/* Checks a request's query, and the fields of its body, against its route's description (openapi.h), so that
 * nothing that was sent is ignored. Other protocols' routes take whatever their clients add. */
MUST_USE Error *request_validate(const Request *request);
