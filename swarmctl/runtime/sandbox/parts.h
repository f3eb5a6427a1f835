/* Shared by the sandbox's files. While they are being planned, `mounts` is an object from target to mount. */
#pragma once

#include "lib/base/base.h"

/* Replaces any mount at `target`, and gives the new one, borrowed. */
json_t *mounts_add(json_t *mounts, const char *source, const char *target, bool read_only);
/* The deepest mount that holds the tools' `path`, or NULL. Borrowed. */
json_t *mounts_find(const json_t *mounts, const char *path);

/* Appends the path, without links, if it exists. `folder` is for a relative `name`, and may be NULL. */
void paths_add_existing(json_t *paths, const char *folder, const char *name);
/* The user's home folder without links, or NULL. The caller frees it. */
MUST_USE char *sandbox_user_home(void);
/* The script that a toolset's `command` runs, as written: its first argument of that kind. Borrowed, or NULL.
 */
const char *sandbox_script_of(const json_t *toolset);

/* Refuses a folder that no tool may be given. */
MUST_USE Error *sandbox_check_source(const char *source);
/* Sets `mounts`, `masks` and `guards` in `tools`: the given mounts, with what is secret in them hidden and
 * what this machine would later run or obey made read-only. */
void sandbox_protect(const json_t *swarm, json_t *mounts, json_t *tools);

/* Adds the programs that the user has outside the system's folders, and the variables that they need.
 * They go in `mounts` and `tools.env`. */
void sandbox_add_toolchains(const json_t *swarm, const json_t *toolsets, json_t *mounts, json_t *tools);
/* Judged by its ending. Accepts NULL. */
bool sandbox_is_script(const char *word);
