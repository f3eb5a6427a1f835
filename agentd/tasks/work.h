/* Doing a Task, on the agent that it belongs to. Its sheet is
 *   {id, version, task: its definition, caller, yolo?, model,
 *    step: the present one's index, progress: its, past: {index: progress, unless as usual}, questions,
 *    files: [the outputs verified so far], status?, error?, ended_ms?}     the last three once it has ended
 */
#pragma once

#include "lib/base/base.h"

/* `order` is {id, task?, caller, yolo?, after, stop?: error}. Starts the work unless that was done before,
 * stops it if asked to, and gives the sheet without its `task` once its version is above `after` or it has
 * ended. */
Op *work_follow_start(const json_t *order, Then then);
/* Gives the sheet, or NULL. */
Op *work_read_start(const char *id, Then then);
/* How far a step has come: {status, attempts, error?, trace_id?}. `sheet` may be NULL. The caller owns it. */
json_t *work_progress(const json_t *sheet, size_t index);

Op *work_resume_start(Then then);
void work_halt(void);
size_t work_count(void);
