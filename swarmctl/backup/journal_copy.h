/* A journal that is unpacked for a while, so that `agentd journal` can work on it. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    char *dir;
} JournalCopy;

/* Makes an empty folder in `parent`. Clearing the copy removes it. */
MUST_USE Error *journal_copy_begin(JournalCopy *copy, const char *parent);
void journal_copy_clear(JournalCopy *copy);
#define AUTO_JOURNAL_COPY __attribute__((cleanup(journal_copy_clear))) JournalCopy

/* These are the actions of agentd/store/offline.c. Damage is an error with the code JOURNAL_DAMAGED. */
MUST_USE Error *journal_copy_check(const JournalCopy *copy);
MUST_USE Error *journal_copy_keep(const JournalCopy *copy, const char *file);
/* Appends to `users` the names of those whom only the backup knows. */
MUST_USE Error *journal_copy_restore(const JournalCopy *copy, const char *file, const char *agent,
                                     const json_t *detail, json_t *users);
