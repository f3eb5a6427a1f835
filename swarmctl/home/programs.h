/* Where swarmctl is installed. */
#pragma once

#include "lib/base/base.h"

/* The agentd that goes with this swarmctl. The caller frees the path. */
MUST_USE Error *programs_find_agentd(char **path);
