/* The server's connections that have not shown a token. They get little time, and there is a limit to
 * their number and to the bytes that they buffer, so that they cannot keep a real caller out. One is dropped
 * by shutting its socket down, which the server then sees as a hang-up. */
#pragma once

#include "lib/base/base.h"

typedef struct Unauthenticated Unauthenticated;

/* If that makes more than `max_count`, the one whose time ends first is dropped. */
Unauthenticated *unauthenticated_new(int fd, size_t max_count);
/* Before its socket is closed. */
void unauthenticated_free(Unauthenticated *client);
/* It has shown a token, so nothing here applies to it any more. */
void unauthenticated_exempt(Unauthenticated *client);
/* More of its request's body is in memory. If all together have more than `budget`, the one with the most is
 * dropped. */
void unauthenticated_count_bytes(Unauthenticated *client, size_t bytes, size_t budget);
/* Its request is over, and the time for its next begins. */
void unauthenticated_end_request(Unauthenticated *client);
