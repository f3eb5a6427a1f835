/* Mounts a container's covers, through links (lib/cover/link.h) where its tool host can keep those. */
#pragma once

#include "lib/base/base.h"

/* Sets `links` in `tools`, if they have covers: where the container will have the folder of links. */
void covers_plan_links(json_t *tools);
/* Adds the covers of `tools` to the container that is to have this name. */
MUST_USE Error *covers_mount(json_t *container, const char *name, const json_t *tools);
