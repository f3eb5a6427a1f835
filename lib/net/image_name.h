/* The name of a container image: "[REGISTRY/]NAME[:TAG][@DIGEST]". */
#pragma once

#include "lib/base/base.h"

/* ERR_INVALID for a text that could not be one, or that would be more than one part of an engine's URL. */
MUST_USE Error *image_name_check(const char *name);
