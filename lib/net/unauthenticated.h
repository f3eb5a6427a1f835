/* The server's connections that have not shown a token. They get little time, and share a fixed number of
 * places and of bytes, so that they cannot keep a real caller out. One is dropped by shutting its socket
 * down, which the server then sees as a hang-up. */
#pragma once

#include "lib/base/base.h"

typedef struct Stranger Stranger;

/* If that makes more than `places`, the one that has dawdled longest is dropped. */
Stranger *stranger_new(int fd, size_t places);
/* Before its socket is closed. */
void stranger_free(Stranger *stranger);
/* It has shown a token, so nothing here applies to it any more. */
void stranger_vouch(Stranger *stranger);
/* More of its request's body is in memory. If all hold more than `budget`, the largest holder is dropped. */
void stranger_hold(Stranger *stranger, size_t bytes, size_t budget);
/* Its request is over, and the time for its next begins. */
void stranger_served(Stranger *stranger);
