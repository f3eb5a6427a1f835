/* The calls that a tool host is serving. */
#pragma once

#include "lib/base/base.h"

/* Takes the descriptors of one call, as in wire.h, and `refusal`, which, if not NULL, is the reply. */
void jobs_open(const int *fds, size_t count, Error *refusal);
/* Reaps the children that have exited, orphans included. */
void jobs_reap(void);
/* Kills everything, and fails each call with `why`. */
void jobs_abort(const Error *why);
/* Whether any call is being served. */
bool jobs_exist(void);
/* While `hold` is set, new jobs wait to start. */
void jobs_hold(bool hold);
