/* Work that would stall the loop, such as parsing megabytes, done on another thread. Jobs run one at a time,
 * in order, and no thread is left while there is none. */
#pragma once

#include "lib/base/op.h"

/* It may use only `input`, which the loop must leave alone until the Op is done. */
typedef Error *OffloadJob(void *input, json_t **result);

/* A job that has begun cannot be cancelled: its Op ends after it. */
Op *offload_start(OffloadJob *job, void *input, Then then);
