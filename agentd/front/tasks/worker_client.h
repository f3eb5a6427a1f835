/* Reaches the agent that does a Task: directly if it is in this process, else over HTTP. The requests are
 * those of agentd/tasks/worker.h. */
#pragma once

#include "agentd/front/front_door.h"
#include "agentd/tasks/worker.h"

/* Whether the agent is in the swarm. */
bool worker_client_can_reach(const FrontDoor *front, const char *agent);

Op *worker_client_ask_start(FrontDoor *front, const char *agent, WorkAction action,
                            const WorkRequest *request, Then then);
/* Takes `fd`, which gives a ZIP. The result is that of folder_unpack_start(). */
Op *worker_client_materials_start(FrontDoor *front, const char *agent, const char *id, int fd, Then then);
/* As worker_outputs_start(). */
Op *worker_client_outputs_start(FrontDoor *front, const char *agent, const char *id, const char *path, int fd,
                                Then then);
