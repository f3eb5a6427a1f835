/* Reads a site's robots.txt. */
#pragma once

#include "lib/base/base.h"

/* Whether a robots.txt (RFC 9309) lets `agent` have `target`, which is a path and its query. */
bool robots_allow(const char *robots, const char *agent, const char *target);
