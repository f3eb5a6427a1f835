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

/* Exactly one of `command` and `prompt` is set. */
typedef struct {
    const char *command, *prompt;
    int64_t retries;
    uint64_t timeout_ms; /* for one attempt; 0 is none */
    bool continues_on_failure;
} TaskStep;

/* It never changes, and is shared by the catalog and the Task's runs. */
typedef struct {
    const char *name, *agent, *description;
    TaskStep *steps;
    const char **outputs, **materials_from;
    size_t step_count, output_count, materials_from_count;
    json_t *definition; /* the form above, which is what is stored and shown; it owns the strings */
    unsigned references;
} Task;

/* `definition` has the form above. The caller releases `*out`. */
MUST_USE Error *task_from_json(const json_t *definition, Task **out);
/* Both accept NULL. */
Task *task_keep(Task *task);
void task_release(Task *task);
DEFINE_AUTO(Task, task_release)

/* Checks `given`, in which a step may have a `timeout` such as "5m", and gives the form above. The caller
 * owns it. */
MUST_USE Error *task_define(const char *name, const json_t *given, json_t **task);
