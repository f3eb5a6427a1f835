/* Decides what each agent's tools may see. Nothing here depends on the runtime. */
#pragma once

#include "swarmctl/sandbox/tools.h"

/* An agent's own tool host, or one of its sidecars. */
typedef struct {
    const char *agent,
        *image;           /* borrowed from the swarm model; only a sidecar may have an image of its own */
    bool uses_entrypoint; /* a sidecar that was written as `docker run` */
    Tools *tools;
} ToolHost;
typedef LIST_OF(ToolHost) ToolHosts;

/* Appends the tool hosts that the agents of the swarm `model` need, and gives each toolset with a `sidecar`
 * its `id`. `reach` gets the folders of this machine that some tool can read. Refuses a mount that is unsafe.
 * The caller owns what was appended, even after a failure. A dry run creates nothing. */
MUST_USE Error *sandbox_plan(const json_t *model, const char *swarm, bool is_dry_run, ToolHosts *hosts,
                             TextList *reach);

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
MUST_USE char *sandbox_cover_of(const Tools *tools, const Guard *guard);

/* The tool host's settings in a container: see agentd/toolhost/config.h. The caller owns them. */
json_t *sandbox_container_config(const Tools *tools);
typedef struct {
    bool is_dry_run, no_sandbox;
} ProcessMode;
/* The same for the process runtime, where they also confine it with bubblewrap. `dir` is a folder of the
 * agent's own, the same for its sidecars: it holds the private workspace and each one's home. */
MUST_USE Error *sandbox_process_config(const Tools *tools, const char *dir, ProcessMode mode, json_t **out);
/* For a runtime that gives `tools` an image after all: takes away the user's programs and their variables. */
void sandbox_drop_toolchains(Tools *tools);
/* The paths of this machine that `image: host` mounts read-only. The caller clears them. */
Mounts sandbox_host_paths(void);
