/* A journal or the front store, unpacked for a while so that `agentd journal` can work on it. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    const char *part; /* PART_JOURNAL or PART_FRONT */
    char *dir;
} StoreCopy;

/* Makes an empty folder in `parent`. Clearing the copy removes it. */
MUST_USE Error *store_copy_begin(StoreCopy *copy, const char *parent);
void store_copy_clear(StoreCopy *copy);
#define AUTO_STORE_COPY __attribute__((cleanup(store_copy_clear))) StoreCopy

/* The names of its database file, and of that file once it has been set aside as damaged. */
const char *store_copy_file(const StoreCopy *copy);
const char *store_copy_set_aside_file(const StoreCopy *copy);

/* These are the functions of agentd/store/offline.h. Damage is an error with the code JOURNAL_DAMAGED. */
MUST_USE Error *store_copy_check(const StoreCopy *copy);
MUST_USE Error *store_copy_has_front_rows(const StoreCopy *journal, bool *has_rows);
MUST_USE Error *store_copy_migrate(const StoreCopy *front, const StoreCopy *journal, const char *agent);
MUST_USE Error *store_copy_keep(const StoreCopy *copy, const char *file);
/* Appends to `users` the names of those whom only the backup knows. */
MUST_USE Error *store_copy_restore(const StoreCopy *copy, const char *file, const char *agent,
                                   const json_t *detail, json_t *users);
