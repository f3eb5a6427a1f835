/* What the front door asks of the agent that does a Task, which may be itself. */
#pragma once

#include "lib/base/base.h"

/* `order` holds the run's `id`, except to check. The actions:
 *   check     whether the agent can do Tasks
 *   prepare   makes the run's folder
 *   list      see folder_list_start()
 *   follow    see work_follow_start()
 *   log       {text} from the byte `from` on
 *   discard   removes the run's folder, sheet and log */
Op *order_start(const char *agent, const char *action, const json_t *order, Then then);

/* These take `fd`: a ZIP to read materials from; and where to write one output, or with no `path` a ZIP of
 * all. */
Op *order_materials_start(const char *agent, const char *id, int fd, Then then);
Op *order_outputs_start(const char *agent, const char *id, const char *path, int fd, Then then);

bool order_can_reach(const char *agent);
