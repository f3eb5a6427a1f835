/* Old: use forward.h. */
#pragma once
#include "agentd/front/forward.h"
#define relay_start forward_start
