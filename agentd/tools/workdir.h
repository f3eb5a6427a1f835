/* A run that is a Task's step has its tools work in that Task's folder. */
#pragma once

#include "agentd/tools/toolset.h"

/* NULL for the workspace. Borrowed. */
const char *workdir_of(const ToolCall *call);
/* Where a program starts, given the `cwd` (or NULL) that the call asks for. The caller frees it; NULL is the
 * workspace. */
MUST_USE char *workdir_resolve(const ToolCall *call, const char *cwd);
