/* The swarm's Tasks, and their routes: those that the spec declares, and those created since. A declared one
 * hides a created one of the same name, and a Task whose agent has left the swarm is hidden too. */
#pragma once

#include "agentd/front/front_door.h"
#include "lib/base/map.h"
#include "lib/spec/rows.h"
#include "lib/spec/task.h"

typedef struct {
    Map declared, created; /* of Task, by name */
    json_t *declarations;  /* the part of the spec that `declared` was read from */
} Catalog;

Op *catalog_load_start(FrontDoor *front, Then then);
void catalog_clear(Catalog *catalog);

/* Tasks are borrowed until the loop's next turn. This gives NULL if there is none. */
Task *catalog_find(FrontDoor *front, const char *name);
MAKES_ERROR Error *catalog_not_found(const char *name);
/* By name. The caller clears the map. */
Map catalog_all(FrontDoor *front);
/* As keys, the paths of all their outputs. The caller owns the object. */
json_t *catalog_output_paths(FrontDoor *front);
