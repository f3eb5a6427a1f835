/* A queue for work that is always ready again, such as a fast download. Each turn of the loop runs a few of
 * its entries, after it has polled; a chain of Soons would keep it from polling. */
#pragma once

#include "lib/base/base.h"

/* Both are embedded in their owners, and start zeroed. An empty queue holds nothing. */
typedef struct {
    TAILQ_HEAD(, Turn) waiting;
    Timer timer;
} Turns;

typedef struct Turn {
    Turns *turns; /* while it waits */
    TAILQ_ENTRY(Turn) link;
    Callback *callback;
    void *user;
} Turn;

/* Runs `callback` once. Asking again keeps its place. */
void turn_wait(Turns *turns, Turn *turn, Callback *callback, void *user);
void turn_clear(Turn *turn);
