/* Doing a Task, on the agent that it belongs to. Its sheet is
 *   {id, version, task: its definition, caller, yolo?, model,
 *    step: the present one's index, steps: [{status, attempts, error?, trace_id?}], questions?,
 *    files: [the outputs verified so far], status?, error?, ended_ms?}     the last three once it has ended
 */
#pragma once

#include "lib/base/base.h"

/* `order` is {id, task, caller, yolo?, after, stop?: error}. Starts the work unless that was done before,
 * stops it if asked to, and gives the sheet once its version is above `after` or it has ended. */
Op *work_follow_start(const json_t *order, Then then);
/* Gives the sheet, or NULL. */
Op *work_read_start(const char *id, Then then);

Op *work_resume_start(Then then);
void work_halt(void);
size_t work_count(void);
