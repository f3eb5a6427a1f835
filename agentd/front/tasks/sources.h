/* Chooses the runs whose outputs a Task run starts from, so that they all belong to one line of work. */
#pragma once

#include "lib/base/base.h"

/* `wish` is as in dispatch.h. `upload` is NULL, or what folder_unpack_start() and folder_list_start() gave of
 * it, in one object. All are borrowed until the Op is done. Gives
 *   {copies: [{id, agent}],     the runs whose outputs are to be copied in
 *    record: {inputs: [{path, task, run}], unlisted_inputs?, materials_from: [id], chain}}    for its sheet
 */
Op *sources_choose_start(const json_t *task, const json_t *wish, const json_t *upload, Then then);
/* As keys, the paths by which an upload can be known for some Task's outputs. The caller owns the object. */
json_t *sources_known_outputs(void);
