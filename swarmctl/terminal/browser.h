/* The user's web browser: $BROWSER if that is set, else, from a terminal on a desktop, xdg-open. */
#pragma once

#include "lib/base/base.h"

bool browser_is_present(void);
/* `address` is a URL or an absolute path. It does not wait for the browser. */
MUST_USE Error *browser_open(const char *address);
