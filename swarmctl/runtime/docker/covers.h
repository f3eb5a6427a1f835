/* Mounts a container's covers, through links (lib/cover/link.h) where its tool host can keep those. */
#pragma once

#include "swarmctl/sandbox/tools.h"

/* Sets `links` in `tools` (or NULL), if they have covers: where the container will have the folder of links.
 */
void covers_plan_links(Tools *tools);
/* Adds the covers of `tools` to the container that is to have this name. */
MUST_USE Error *covers_mount(json_t *container, const char *name, const Tools *tools);
