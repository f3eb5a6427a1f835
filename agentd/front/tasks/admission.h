/* From a request to a Task run that is saved: the swarm's limits, the run's folder and its materials. */
#pragma once

#include "agentd/front/front_door.h"
#include "agentd/tasks/task_state.h"

/* Whoever fills this in has checked the caller's rights. */
typedef struct {
    const char *name, *caller;
    const char *key; /* optional: the same key gives the same run */
    bool yolo;
    TextList then;         /* the Tasks that follow it in a chain */
    TextList from;         /* the ids of runs whose outputs it is to start from */
    const json_t *lineage; /* of the chain so far, or NULL */
    Exchange *upload;      /* has the material ZIP as its deferred body, or is NULL; borrowed until done */
} TaskRequest;

/* Done once the run is saved, with its state in the zeroed `*saved`, which the caller clears in any case. */
Op *admission_start(FrontDoor *front, const TaskRequest *request, DispatchState *saved, Then then);
