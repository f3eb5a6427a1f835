/* Finds the rules, filters and hook matchers that fit no tool, and so guard nothing. */
#pragma once

#include "agentd/toolbox/tool_table.h"

/* As for toolbox_guard_report(). The caller owns it. */
json_t *guard_report_new(const ToolTable *table, Toolset *const *toolsets, size_t count,
                         const Settings *settings);
