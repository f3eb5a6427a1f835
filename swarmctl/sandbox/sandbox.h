/* What an agent's tools may see, for every runtime. A shape's `tools` is
 *   {programs,                               whether they run programs, and so need an image with some
 *    workspace: {source?, target},           without `source`, a private one that the runtime keeps
 *    home,                                   where the runtime keeps a private home for them
 *    mounts: [{source, target, read_only,    in order; the workspace's own and its read-only parts included
 *              host?}],                      one of the user's own toolchains, for `image: host` alone
 *    guards: [{path, …,                      as in agentd/toolhost/server.h
 *              hides?}],                     the file or folder of this machine to cover, after the mounts
 *    covers,                                 sandbox_covers_folder()
 *    folders, env, links?, sidecar?, starts_at_home?}   for the tool host's arguments */
#pragma once

#include "lib/base/base.h"

/* Adds `tools` and `sidecars` to each shape of `plan`, as far as the swarm model's agent needs them, and
 * gives each toolset with a `sidecar` its `id`. Sets the plan's `tools_reach`. Refuses a mount that is
 * unsafe. Creates nothing if the plan has `dry_run`. */
MUST_USE Error *sandbox_plan(const json_t *swarm, json_t *plan);

/* Refuses a folder that no tool may be given, or a `target` (NULL: the same path) where none can be. */
MUST_USE Error *sandbox_check_mount(const char *source, const char *target);
/* The toolset's command and script, where it names them by absolute paths outside the system's folders, and
 * so has them mounted. The caller owns the array. */
json_t *sandbox_named_programs(const json_t *toolset);

/* Whether the swarm model's `agent` has tools, hooks or Tasks that work on files. */
bool sandbox_needs_folders(const json_t *agent);

/* Whether `path`, which has no links, lies in a folder that is hidden from all tools, such as AGENTFILE_HOME.
 */
bool sandbox_is_closed(const char *path);
/* The same, or it is of a kind that is hidden wherever it lies. */
bool sandbox_is_secret(const char *path);

/* The folder of this machine that has what the swarm's hidden files are covered with. The caller frees it. */
MUST_USE char *sandbox_covers_folder(const char *swarm);
MUST_USE Error *sandbox_remove_covers(const char *swarm);
/* What to mount over the path of a guard that `hides`. The caller frees it. */
MUST_USE char *sandbox_cover_of(const json_t *tools, const json_t *guard);

/* The tool host's arguments in a container: what follows "--" on agentd's command line, or "tool-host
 * --listen SOCKET --user UID:GID" on a sidecar's. The caller owns the array. */
json_t *sandbox_tool_host_args(const json_t *tools);
/* The same for the process runtime, where they also confine it with bubblewrap. `dir` is a folder of the
 * agent's own, the same for its sidecars: it holds the private workspace and each one's home. */
MUST_USE Error *sandbox_process_args(const json_t *tools, const char *dir, const json_t *plan, json_t **args);
/* For a runtime that gives `tools` an image after all: takes away the user's programs and their variables. */
void sandbox_drop_toolchains(json_t *tools);
/* The paths of this machine that `image: host` mounts read-only: [{source, target}]. The caller owns it. */
json_t *sandbox_host_paths(void);
