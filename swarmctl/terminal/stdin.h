/* Reads stdin while the loop runs, so that streams and signals are served. For the top of a program. */
#pragma once

#include "lib/base/base.h"

/* Whether it is a pipe, a socket or a file, rather than a terminal or another device. */
bool stdin_is_redirected(void);
/* Whether a read would return within `ms`. It blocks, so keep that short. */
bool stdin_is_ready(int ms);
/* Waits until a read would return. ERR_TIMEOUT after `ms`, unless that is 0. */
MUST_USE Error *stdin_wait(uint64_t ms);
/* Waits for input and appends some. `*ended` says that there was no more. */
MUST_USE Error *stdin_read_some(Buf *text, bool *ended);
/* Appends the rest. Stops with ERR_TOO_LARGE once `text` is past `limit` bytes, and can then be called again
 * with a higher one. */
MUST_USE Error *stdin_read_all(Buf *text, size_t limit);
