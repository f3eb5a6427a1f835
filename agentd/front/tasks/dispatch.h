/* The front door's side of Task runs: it admits them under the swarm's limits, places their materials,
 * follows their agents, and goes on with chains. Its sheet is
 *   {id, version, task: its definition, caller, yolo?, key?, materials_from: [id], started_ms,
 *    inputs, unlisted_inputs?, chain: its lineage, {Task: id of the run that it descends from},
 *    then: [the Tasks still to come], stop?,
 *    work?: the agent's sheet as last seen (work.h), next?, next_error?, settled?}
 */
#pragma once

#include "agentd/tasks/task_state.h"
#include "lib/net/http_server.h"

extern SheetKind dispatches;

/* `wish` is {name, caller, yolo?, key?, then?, chain?, from?: [id]}, whose rights have been checked. `upload`
 * (or NULL) has the material ZIP as its deferred body. Gives the saved sheet: the same one for the same
 * `key`. */
Op *dispatch_start(const json_t *wish, Exchange *upload, Then then);
/* Does nothing if it has ended, and its chain with it. */
void dispatch_stop(const char *id, const char *who);
/* The run as the API shows it. The caller owns it. */
json_t *dispatch_object(const json_t *sheet);
const char *dispatch_status(const json_t *sheet);
bool dispatch_has_ended(const json_t *sheet);

/* Removes the runs that ended before then, with their folders. Gives their number. */
Op *dispatch_prune_start(int64_t before_ms, Then then);

/* For admission.c: an admitted run that has its materials, and so begins. */
void dispatch_begin(Sheet *sheet);

/* Takes up the Task runs that the last daemon left, on either side. */
Op *tasks_resume_start(Then then);
void tasks_halt(void);
bool tasks_are_halted(void);
