#pragma once

#include <stdint.h>

/* From now on, removes trees that have been finished for this long; 0 stops that. */
void prune_regularly(uint64_t retention_ms);
