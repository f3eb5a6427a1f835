/* Reads an agentfile of either dialect into the swarm model. */
#pragma once

#include "lib/base/base.h"

/* `given` (or NULL) is --file; a folder stands for the agentfile in it. The caller frees the absolute path.
 * ERR_NOT_FOUND if nothing was given and there is no agentfile here. */
MUST_USE Error *agentfile_find(const char *given, char **path);

/* `options`, all optional:
 *   environment, env_files: [path], models: ["[AGENT=]PROVIDER/MODEL"], replay: folder
 *   changes: {added: {name: {agent: {agentfile keys}, parents: [name]}}, removed: [name], models: {name:
 * model}} former_models: {agent: [choice]}, to resolve as well wherever their keys are still to be had
 *
 * Prints errors and warnings with their source lines on stderr, and refuses what is unsupported. Gives
 *   {name?, entry, file, limits, env_files: [every env file that was looked for], agents: {name: agent}}
 * with the agents in file order, each
 *   {description?, settings, secrets, network, former_models?    as in docs/spec.md
 *    model_choice,                                               what `settings.model` was resolved from; no
 * key image?, packages?: {apt, pip, npm}, resources?: {cpu?, memory_bytes?}, workspace: an absolute folder on
 * the host, or "private", volumes: [{source (absolute), target, read_only}]} */
MUST_USE Error *agentfile_load(const char *path, const json_t *options, json_t **swarm);

/* Any YAML or JSON file, as JSON, under the agentfile's limits. Errors give file, line and column. */
MUST_USE Error *yaml_file_load(const char *path, json_t **out);
