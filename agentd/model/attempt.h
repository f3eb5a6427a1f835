/* One request to a model. */
#pragma once

#include "agentd/model/prompt.h"

/* Gives the reply, with its `usage`. An error comes together with {usage?, wait_ms?}: what the broken stream
 * cost, and how long the server asks us to wait. `prompt` is borrowed until done. */
Op *attempt_start(const Prompt *prompt, uint64_t idle_ms, Sink sink, Then then);
