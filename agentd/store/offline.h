/* Work on a copy of a state folder while no daemon uses it, for backup and restore. Damage is an error with
 * the code JOURNAL_DAMAGED. */
#pragma once

#include "lib/base/base.h"

typedef enum { STORE_JOURNAL, STORE_FRONT } StoreFile;

/* Reads all of the file. A front store that was never created is sound. */
MUST_USE Error *offline_check(StoreFile file, const char *dir);
/* Whether a journal has accounts, Tasks or shared lists, as only a first agent's can. False if it cannot be
 * read. */
bool offline_has_front_rows(const char *state_dir);
/* Does to the two folders what the start of the entry agent would. */
MUST_USE Error *offline_migrate(const char *front_dir, const char *state_dir, const char *agent);
/* Adds what must outlast a restore to the database `kept`, which is created if need be. */
MUST_USE Error *offline_keep(StoreFile file, const char *dir, const char *kept);

typedef struct {
    const char *kept;  /* from offline_keep(), or "" */
    const char *agent; /* to audit the restore under, with `detail`; or "" for no entry */
    const json_t *detail;
    bool revokes_tokens; /* of the users whom only the backup knows */
} OfflineRestore;

/* Makes a backup's file agree with what was kept. Appends to `users` the names of those whom only it knows.
 */
MUST_USE Error *offline_restore(StoreFile file, const char *dir, const OfflineRestore *restore,
                                json_t *users);
