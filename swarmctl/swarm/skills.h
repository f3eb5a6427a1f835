/* An agent's Skills as files. Its tools get a read-only copy, so that a running agent has the Skills that it
 * was started with, and those alone. */
#pragma once

#include "lib/base/base.h"

/* Adds the files of the swarm model's `agent`, from "PREFIXSKILL/PATH" to a path on this machine. Env files
 * and links are left out. */
MUST_USE Error *skills_gather(const json_t *model, const json_t *agent, const char *prefix, json_t *files);
/* Sets the agent's `skill_list`. If its tools can use them, copies them with a TOOLS.md into a folder that is
 * named after their content, and sets the agent's `skills_copy` to that. A dry run only names it. */
MUST_USE Error *skills_copy(const char *swarm, const json_t *model, json_t *agent, bool is_dry_run);
/* Deletes the swarm's other copies, once only the agents of `model` run. */
void skills_drop_unused(const char *swarm, const json_t *model);
