#include "agentd/tools/chores.h"

enum { FIRST_DELAY_MS = 1000, LONGEST_DELAY_MS = 300000, STEADY_MS = 30000 };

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

uint64_t chores_pause_ms(uint64_t last_ms, uint64_t worked_ms) {
    return !last_ms || worked_ms >= STEADY_MS ? FIRST_DELAY_MS : MIN(2 * last_ms, LONGEST_DELAY_MS);
}
