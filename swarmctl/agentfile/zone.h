/* Time zones from the host's tzdata, in the form of lib/spec/cron.h. */
#pragma once

#include "lib/base/base.h"

/* NULL unless `name` is one such as Europe/Paris, in any case. The caller owns it. */
json_t *zone_load(const char *name);
