/* How a caller waits for a model that is throttled or failing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool is_rate_limit;  /* the agent's own, and not the provider */
    const char *message; /* completes "waiting for" */
} ModelWait;

/* A zeroed one has the default time, and tells nobody. */
typedef struct {
    int64_t retry_ms; /* how long a fault that may pass is retried */
    /* Optional: the label of a model that has answered this caller, perhaps before the daemon restarted.
     * It is read only as the call starts. */
    const char *known_model;
    /* Called with each wait that lasts, and once more for each, with NULL, when that is over. */
    void (*on_wait)(const ModelWait *wait, void *user);
    void *user;
} Patience;

/* The `retry_ms` of a call that its caller can go on without: by default, 30 seconds of the 15 minutes. */
static inline int64_t patience_for_optional_ms(int64_t retry_ms) {
    return (retry_ms + 29) / 30;
}
