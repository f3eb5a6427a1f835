#pragma once

#include "agentd/front/front_door.h"

/* Prunes on a timer. Once it is stopped and its last prune has ended, the caller frees it with free(). */
typedef struct Retention Retention;

Retention *retention_new(FrontDoor *front);
/* From now on, removes trees that have been finished for this long; 0 stops that. */
void retention_set(Retention *retention, uint64_t ms);
