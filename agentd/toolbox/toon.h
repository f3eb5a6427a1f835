/* TOON: JSON's data in fewer tokens, with uniform lists as tables. */
#pragma once

#include "agentd/toolbox/toolset.h"

/* Whether one of `patterns` (regular expressions with commas between them, or NULL) finds the tool's name. */
bool toon_is_wanted(const char *patterns, const ToolCall *call);
/* Appends the TOON form of `text`, a JSON string, if that holds a JSON object or array. */
bool toon_add(Buf *out, const json_t *text);
