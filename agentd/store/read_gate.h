/* Keeps a file's readers out while its write-ahead log is checkpointed. SQLite reuses the log only after a
 * moment with no reader in it, so readers that overlap would let it grow without bound. */
#pragma once

#include <pthread.h>

#include "lib/base/base.h"

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned readers;
    bool is_closed;
} ReadGate;
#define READ_GATE_INIT                                                                                       \
    { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER }

/* Waits while the gate is closed. */
void read_gate_enter(ReadGate *gate);
/* Whether this was the last reader behind a closed gate. If so, the caller must wake the writer. */
MUST_USE bool read_gate_leave(ReadGate *gate);

/* Lets no more readers in, and says whether all have left. With `waits`, it returns only when they have. */
bool read_gate_close(ReadGate *gate, bool waits);
void read_gate_open(ReadGate *gate);
