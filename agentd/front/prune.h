#pragma once

#include "agentd/front/front_door.h"

/* From now on, removes trees that have been finished for this long; 0 stops that. */
void prune_set_retention(FrontDoor *front, uint64_t retention_ms);
/* Old: use front_door_halt(). */
#define prune_regularly(zero) (front_door_of_process ? front_door_halt(front_door_of_process) : (void)0)
