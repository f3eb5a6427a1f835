/* Numbers by name, each remembered for a while. A zeroed table is empty. */
#pragma once

#include "lib/base/map.h"

typedef struct {
    Map by_name;
} ExpiringNumbers;

void expiring_set(ExpiringNumbers *table, const char *name, int64_t number, uint64_t keep_ms);
/* 0 if it was never set, or has expired. */
int64_t expiring_get(const ExpiringNumbers *table, const char *name);
void expiring_clear(ExpiringNumbers *table);
