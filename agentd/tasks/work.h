/* Takes a Task run through its steps, and verifies its outputs. */
#pragma once

#include "agentd/run/agent.h"
#include "agentd/tasks/task_run.h"

typedef struct TaskWorker {
    TaskRunSet runs;
    Agent *agent;
} TaskWorker;

/* Sets `agent->task_worker`. */
void task_worker_open(Agent *agent);
/* Resumes the work that the last daemon left. The agent's runs must have been resumed. */
Op *task_worker_resume_start(Agent *agent, Then then);
/* Stops the work, for the next daemon to resume. */
void task_worker_halt(Agent *agent);
/* Once the loop has run after the halt. */
void task_worker_free(Agent *agent);
/* How many Task runs the agent is working on. */
size_t task_worker_count(const Agent *agent);

/* Begins the work, unless it is in progress. */
void work_begin(Agent *agent, const char *id, Task *task, const char *caller, bool yolo);
/* Does nothing unless it is in progress. `why` is from error_to_json(). */
void work_stop(Agent *agent, const char *id, const json_t *why);
