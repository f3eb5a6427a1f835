#pragma once

#include "lib/base/base.h"

/* The user's proxy variables, for programs that do or do not share this machine's loopback. The caller owns
 * the object. */
json_t *proxy_variables(bool shares_loopback);
