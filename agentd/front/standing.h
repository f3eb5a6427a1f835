#pragma once

#include "lib/base/base.h"

/* Gives whether `caller` may at present use `agent`. Any agent but the front door asks it. */
Op *standing_check_start(const char *caller, const char *agent, Then then);
