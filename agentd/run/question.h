#pragma once

#include "agentd/tools/toolset.h"

/* Puts {message, schema?} to whoever watches the top run and waits, across restarts if the tool is run again.
 * Gives their answer, any JSON value; ERR_FORBIDDEN if they decline. */
Op *question_ask_start(const ToolCall *call, const json_t *question, Then then);
