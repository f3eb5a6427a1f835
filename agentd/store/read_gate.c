#include "agentd/store/read_gate.h"

void read_gate_enter(ReadGate *gate) {
    pthread_mutex_lock(&gate->lock);
    while (gate->is_closed)
        pthread_cond_wait(&gate->changed, &gate->lock);
    gate->readers++;
    pthread_mutex_unlock(&gate->lock);
}

bool read_gate_leave(ReadGate *gate) {
    pthread_mutex_lock(&gate->lock);
    bool is_awaited = !--gate->readers && gate->is_closed;
    pthread_mutex_unlock(&gate->lock);
    if (is_awaited)
        pthread_cond_broadcast(&gate->changed);
    return is_awaited;
}

bool read_gate_close(ReadGate *gate, bool waits) {
    pthread_mutex_lock(&gate->lock);
    gate->is_closed = true;
    while (waits && gate->readers)
        pthread_cond_wait(&gate->changed, &gate->lock);
    bool is_empty = !gate->readers;
    pthread_mutex_unlock(&gate->lock);
    return is_empty;
}

void read_gate_open(ReadGate *gate) {
    pthread_mutex_lock(&gate->lock);
    gate->is_closed = false;
    pthread_mutex_unlock(&gate->lock);
    pthread_cond_broadcast(&gate->changed);
}
