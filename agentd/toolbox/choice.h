/* Whether a call may go ahead: its arguments, the permission rules, and the need for approval. */
#pragma once

#include "agentd/toolbox/roster.h"
#include "agentd/toolbox/toolbox.h"

MUST_USE Error *check_call(const RosterEntry *entry, const ToolRequest *request, CheckedCall *out);
