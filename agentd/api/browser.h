/* Keeps other web pages from using an agent through a person's browser. docs/dashboard.md gives the rules. */
#pragma once

#include "lib/net/http_server.h"
#include "lib/spec/lists.h"

/* ERR_FORBIDDEN for a request that a page of another origin made, or one under a name that is not ours. */
MUST_USE Error *browser_check(const Exchange *exchange, const TextList *allowed_hosts);
