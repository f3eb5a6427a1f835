/* AGENTFILE_HOME, the folder in which swarmctl keeps all that it knows. */
#pragma once

#include "lib/base/base.h"

/* The first entry of a backup, by which one is known wherever it is kept. */
#define BACKUP_MANIFEST "backup.json"

/* AGENTFILE_HOME, or ~/.agentfile. The caller frees it. */
MUST_USE char *agentfile_home(void);

/* A place named `name` among the swarm's own files, which go with its pool: copies of Skills, and imported
 * packages. The caller frees the path. */
MUST_USE Error *home_file_path(const char *swarm, const char *name, char **path);
/* Whether a path that has no links is among any swarm's own files. */
bool home_holds_file(const char *path);

/* The folder that holds all of a swarm's files. The caller frees it. */
MUST_USE char *home_files_folder(const char *swarm);
