/* Whether a call may go ahead: its arguments, the permission rules, and the need for approval. */
#pragma once

#include "agentd/toolbox/roster.h"
#include "agentd/toolbox/toolbox.h"

MUST_USE Error *choice_make(const RosterEntry *entry, const ToolRequest *request, ToolChoice *out);
