/* A helper: a run that an agent starts on itself with sub_agent, under narrower settings. */
#pragma once

#include "lib/base/base.h"

/* The settings for a run with this first record: the agent's own, unless it has `helper`, which is
 * {tools?, model?, max_turns?, max_tokens?, workdir?}. Takes `settings`; the caller owns the result. */
json_t *helper_narrow(json_t *settings, const json_t *accepted);
/* Refuses a model that the agentfile does not give this agent. `name` may be NULL. */
MUST_USE Error *helper_check_model(const json_t *settings, const char *name);
