/* An MCP server written as `docker run …`. No tool gets the engine, so its image runs as a sidecar instead.
 */
#pragma once

#include "swarmctl/agentfile/loader.h"

/* If the toolset's `command` is docker or podman, replaces that, `args` and `env` with what the container
 * would get, and adds `sidecar: {image, run: {entrypoint?, workdir?, volumes: [{source, target,
 * read_only}]}}`. What cannot be done that way is reported as unsupported. */
void docker_run_translate(Loader *loader, json_t *toolset);
/* Gives such a toolset its `command`, `args` and `cwd`, from the `Config` of its image. */
void docker_run_complete(json_t *toolset, const json_t *image_config);
