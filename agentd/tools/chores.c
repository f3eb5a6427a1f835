#include "agentd/tools/chores.h"

#include "lib/base/backoff.h"

enum { STEADY_MS = 30000 };

typedef struct {
    Op op;
    Op *closing;
    Callback *last;
    void *user;
} Chores;

static void chores_clear(void *self) {
    Chores *chores = self;
    if (chores->last)
        chores->last(chores->user);
    op_finish(chores->closing, NULL, NULL);
}

Op *chores_new(void) {
    static const OpType type = {.size = sizeof(Chores), .clear = chores_clear};
    return op_new(&type, DETACHED);
}

/* The work points into the toolset, so closing cannot be cut short. */
static void go_on_waiting(void *self) {
}

Op *chores_close_start(Op *op, Callback *last, void *user, Then then) {
    static const OpType type = {.size = sizeof(Op), .cancel = go_on_waiting};
    Chores *chores = (Chores *)op;
    chores->last = last;
    chores->user = user;
    op_cancel(op);
    return chores->closing = op_new(&type, then);
}

uint64_t reconnect_pause_ms(Reconnect *reconnect, uint64_t worked_ms) {
    static const Backoff backoff = {.first_ms = 1000, .longest_ms = 300000};
    if (worked_ms >= STEADY_MS)
        reconnect->failures = 0;
    return backoff_ms(&backoff, reconnect->failures++);
}
