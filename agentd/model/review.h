/* Decides whether what a model sent can be used, and whether it is safe to ask again. */
#pragma once

#include "agentd/model/prompt.h"

/* Takes `err`, the attempt's failure or NULL, and gives the one to go on with. Calls that the server has
 * already run are taken out of `draft`. */
MUST_USE Error *review_reply(Draft *draft, const Prompt *prompt, Error *err);
