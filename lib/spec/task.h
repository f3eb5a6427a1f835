/* A Task's definition, as the agentfile, a package and POST /tasks all give it:
 *   {name, agent, description?, materials_from: [name], outputs: [path],
 *    steps: [{run | prompt, retry?, timeout_ms?, on_failure?}]} */
#pragma once

#include "lib/base/base.h"

/* Where an agent's tools find its Skills, and the variable that says so. */
#define SKILLS_FOLDER "/skills"
#define SKILLS_VARIABLE "SKILLS_DIR"
/* In the workspace: a folder for each run. */
#define TASK_RUNS_FOLDER "task-runs"

/* Checks `given`, in which a step may have a `timeout` such as "5m", and gives the form above. The caller
 * owns it. */
MUST_USE Error *task_define(const char *name, const json_t *given, json_t **task);
