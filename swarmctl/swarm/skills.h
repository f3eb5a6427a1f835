/* An agent's Skills as files. Its tools get a read-only copy, so that a running agent has the Skills that it
 * was started with, and those alone. */
#pragma once

#include "swarmctl/swarm/model.h"

/* Adds the files of the agent's `skills`, from "PREFIXSKILL/PATH" to a path on this machine. Env files
 * and links are left out. */
MUST_USE Error *skills_gather(const SwarmModel *model, const ModelAgent *agent, const char *prefix,
                              json_t *files);
/* Adds the agent's `found_skills` to its `skills`, and lists them all for its spec. If its tools can use
 * them, copies them with a TOOLS.md into a folder that is named after their content, and sets the agent's
 * `skills_copy` to that. A dry run only names it. */
MUST_USE Error *skills_copy(const char *swarm, const SwarmModel *model, ModelAgent *agent, bool is_dry_run);
/* Deletes the swarm's other copies, once only the agents of `model` run. */
void skills_drop_unused(const char *swarm, const SwarmModel *model);
