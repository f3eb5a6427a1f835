#include "agentd/model/expiring.h"

#include "lib/base/base.h"

typedef struct {
    int64_t number;
    uint64_t until_ms;
} Expiring;

void expiring_set(ExpiringNumbers *table, const char *name, int64_t number, uint64_t keep_ms) {
    Expiring *entry = map_get(&table->by_name, name);
    if (!entry)
        map_put(&table->by_name, name, entry = xalloc(sizeof *entry));
    *entry = (Expiring){number, clock_monotonic_ms() + keep_ms};
}

int64_t expiring_get(const ExpiringNumbers *table, const char *name) {
    const Expiring *entry = map_get(&table->by_name, name);
    return entry && entry->until_ms > clock_monotonic_ms() ? entry->number : 0;
}

void expiring_clear(ExpiringNumbers *table) {
    EACH_ENTRY(Expiring, &table->by_name, entry)
        free(entry);
    map_clear(&table->by_name);
}
