/* Puts valid JSON Schemas into the forms that providers accept. Values are always checked against the
 * original, so what is loosened here is not lost. The caller owns the results. */
#pragma once

#include "agentd/model/offers.h"
#include "lib/spec/settings.h"

/* The tools, each with a description and a plain object at its schema's root; NULL for NULL. */
ToolOffers *schemas_portable_tools(const ToolOffers *tools);
/* For constrained decoding: basic keywords only, and every object closed. NULL if that would rule out valid
 * values or, with `all_required`, if a property is optional. */
json_t *schema_closed(const json_t *schema, bool all_required);
/* The {name, description?, schema, strict} that both of OpenAI's protocols take for an agent's `output`. */
json_t *schema_openai_format(const OutputSettings *output);
