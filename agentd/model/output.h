/* Structured output: an agent's final answer as JSON that fits a schema. */
#pragma once

#include "agentd/model/entries.h"
#include "lib/spec/settings.h"

/* The system prompt with the demand for that output. The caller frees it. */
MUST_USE char *output_system_prompt(const char *system, const OutputSettings *output);
/* Whether to have the provider enforce the schema too. On some, that would stop the model calling tools. */
bool output_can_be_enforced(const OutputSettings *output, const Model *model, bool has_tools);
/* Gives a final reply its `result`; or, if it is not valid, a request to repair it, and after that an error.
 */
void output_check(const OutputSettings *output, const History *history, Message *reply);
