/* Settings that keep the tools' git from recording a cover, even one that is out of step with the index. They
 * apply only to the work trees that hold covers, and nothing of them is written to a repository. */
#pragma once

#include "lib/cover/cover.h"

#define GIT_SETTINGS_DIR "/dev/shm/git-covers"
#define GIT_SETTINGS_FILE GIT_SETTINGS_DIR "/config"
/* The filter that gives git the index's text of a cover. */
#define GIT_COVER_FILTER "cover"

/* Writes GIT_SETTINGS_FILE for the covers below each of `tops`, an array of folders that are or may become
 * work trees. */
MUST_USE Error *git_settings_write(const Covers *covers, const json_t *tops);
