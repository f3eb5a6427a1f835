/* Which toolsets an agent's spec calls for. */
#pragma once

#include "lib/spec/spec.h"

/* In a toolset's `instruction`, stands for its stock text. */
#define STOCK_INSTRUCTION "{ORIGINAL_INSTRUCTIONS}"

/* `settings.toolsets`, and those that follow from the rest: `deferred`, `saved_results` and, if the agent has
 * peers, {type: "delegation", collaborators, sub_agents, handoffs, descriptions}. `background_agents` gets
 * the same keys added. They stay JSON, since a toolset outlives a new spec if its config is equal. The caller
 * owns the array. */
json_t *toolset_configs(const Spec *spec);

/* Such a config is not opened. It only adds an instruction or a model to the toolset `delegation`. */
bool toolset_describes_delegation(const ToolsetConfig *config);
