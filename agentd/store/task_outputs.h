/* Finds completed Task runs whose outputs another may start from. Each query gives rows of
 *   {id, task, agent, files: [{path, blake2b}], lineage: {Task: id of the run that this one descends from}}
 * and is kept to the runs of `owner`, unless that is NULL. */
#pragma once

#include "lib/base/base.h"

Op *task_outputs_by_id_start(const char *owner, const json_t *ids, Then then);
/* The newest run of any of `tasks` that descends from the same outputs as `lineage`, wherever both name a
 * Task. A Task, `own`, may always build on its own earlier runs. */
Op *task_outputs_latest_start(const char *owner, const json_t *tasks, const json_t *lineage, const char *own,
                              Then then);
/* The runs whose outputs are all in `files`, {path: blake2b}: `preferred` first, then the newest. A Task has
 * several rows only if its runs descend from different outputs of the `needed` Tasks. */
Op *task_outputs_by_content_start(const char *owner, const json_t *files, const json_t *needed,
                                  const char *preferred, Then then);
