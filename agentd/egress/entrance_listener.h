/* Accepts connections on a listener that a tool host may still hold, and so may change at any time. */
#pragma once

#include <time.h>

#include "lib/base/base.h"

/* A zeroed one is closed. */
typedef struct {
    void (*accepted)(int fd, void *user); /* takes `fd`, which does not block */
    void *user;
    int fd;
    Watch watch;
    Timer pause;
    timer_t alarm;
} Listener;

/* Takes `fd`, even on failure. ERR_INVALID unless it is a TCP socket that listens. */
MUST_USE Error *listener_open(Listener *listener, int fd, void (*accepted)(int fd, void *user), void *user);
void listener_close(Listener *listener);

/* For any descriptor that comes from a tool host. This gives a socket's protocol, or else 0. */
int socket_protocol(int fd);
/* Closes it without the wait that its options may ask for. */
void socket_discard(int *fd);
