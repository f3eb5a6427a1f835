/* Structured output: an agent's `output`, {schema, name?, description?, strict?}. */
#pragma once

#include "agentd/model/entries.h"

/* The system prompt with the demand for that output. The caller frees it. */
MUST_USE char *output_system_prompt(const char *system, const json_t *output);
/* Whether to have the provider enforce the schema too. On some, that would stop the model calling tools. */
bool output_can_be_enforced(const json_t *output, const json_t *model, const json_t *tools);
/* Gives a final reply its `result`; or, if it is not valid, a request to repair it, and after that an error.
 */
void output_check(const json_t *output, const History *history, json_t *reply);
