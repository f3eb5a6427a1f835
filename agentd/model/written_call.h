/* Recognises a tool call that a model wrote into its text, where no tool runs it. */
#pragma once

#include "agentd/model/offers.h"

/* The name of the one of `tools` that `text` tries to call, or NULL; borrowed. A call that is quoted or
 * discussed does not count, nor does bare JSON if the answer `is_json` by request. */
const char *written_call_find(const char *text, const ToolOffers *tools, bool is_json);
