/* What the delegation toolsets share. */
#pragma once

#include "agentd/toolbox/toolset.h"

/* The schema of an `agent` argument: the names under `list` in the toolset's config, with what each is for.
 * The caller owns it. */
json_t *delegation_agent_schema(const Toolset *toolset, const char *list);
/* The child's message, from `task` and `expected_output`. The caller owns it. */
json_t *delegation_task_message(const json_t *arguments);
