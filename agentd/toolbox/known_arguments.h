/* A built-in tool refuses an argument that it does not know, as it could only ignore it. */
#pragma once

#include "agentd/toolbox/toolset.h"

/* ERR_INVALID names the first such argument, also in a list of objects, and those that exist. A null is
 * no argument. An MCP tool's arguments are for its server to judge. */
MUST_USE Error *arguments_check_known(const Toolset *toolset, const Tool *tool, const json_t *arguments);
