/* A Task run's folder, in its agent's workspace. The tool host does all that touches it. */
#pragma once

#include "agentd/run/agent.h"
#include "agentd/tasks/task_state.h"

/* As tools see it. The caller frees the path. */
MUST_USE char *folder_of(const char *id);

/* Makes it, with `materials`, and links to the agent's Skills. */
Op *folder_make_start(const char *id, Then then);
Op *folder_remove_start(const char *id, Then then);
/* Unpacks the ZIP that `fd` (taken) gives under `materials`. What is there already stays as it is. Gives
 * {origin?}: the Task run whose outputs the ZIP says that it holds. */
Op *folder_unpack_start(const Agent *agent, const char *id, int fd, Then then);
/* What is under `materials`: {files: {path: digest}, unlisted: how many more}. The paths that are keys of
 * `hashed` are always listed; the others have an empty digest. */
Op *folder_list_start(const char *id, const json_t *hashed, Then then);

/* Gives an encoded TaskFile if this run made such a file, and it holds no known secret. */
Op *folder_verify_start(const char *id, const char *path, Then then);
/* Writes verified `files` to `fd` (taken): the first alone, or all as a ZIP. Refuses any that has changed. */
Op *folder_send_start(const char *id, const TaskFiles *files, bool as_zip, int fd, Then then);
