/* A backup is a .tar.gz of, in this order:
 *   backup.json            see manifest.h
 *   front/…                the front door's store
 *   agents/AGENT/PART/…    see storage.h; all the journals come first
 *   files/…                the swarm's files, such as imported packages
 *   digest                 BLAKE2b of the data and names of all the above, in hex
 *
 * Format 1, which is still read, has no `entry` and no front/: the entry agent's journal has those tables. */
#pragma once

#include "swarmctl/archive/tarball.h"
#include "swarmctl/backup/carryover.h"
#include "swarmctl/home/home.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/runtime/storage.h"

#define BACKUP_DIGEST "digest"

/* Of a swarm that runs or is down, whose lock the caller holds. `path` appears whole, with sound journals, or
 * not at all. */
MUST_USE Error *backup_write(Pool *pool, const char *path);

/* Reads the whole file and checks it. The caller clears the manifest, even on failure. */
MUST_USE Error *backup_verify(int fd, Manifest *zeroed);
/* Sets the `entry` of a verified backup's manifest, if it has none. `expected` is the agentfile's entry
 * agent. */
MUST_USE Error *backup_find_entry(int fd, Manifest *manifest, const char *expected);
/* Unpacks the front store and each journal of a verified backup in the folder `scratch`, and checks it. The
 * error names all that are damaged, and has the code JOURNAL_DAMAGED. */
MUST_USE Error *backup_check_databases(int fd, const char *scratch);
/* Gives the parts in a verified backup to the runtime of `pool`, which has none yet. `placements` is by
 * agent. */
MUST_USE Error *backup_unpack(int fd, const Pool *pool, const json_t *placements, const Carryover *carryover);

/* For the two halves. */

MUST_USE Error *backup_storage(const char *runtime, const Storage **storage);
/* `runtime`, or for the swarm's files the storage that this machine is. */
const Storage *backup_storage_of(const char *part, const Storage *runtime);

typedef struct {
    char *folder;      /* in the archive */
    const char *name;  /* such as PART_JOURNAL */
    const char *agent; /* NULL for a part of the whole swarm */
    bool is_database;  /* a journal or the front store */
} BackupPart;
typedef LIST_OF(BackupPart) BackupParts;

/* Each part that a backup may have, in order. They borrow from the manifest. */
BackupParts backup_parts(const Manifest *manifest);
void backup_parts_clear(BackupParts *parts);
#define AUTO_PARTS __attribute__((cleanup(backup_parts_clear))) BackupParts
/* The caller frees the text. */
MUST_USE char *backup_digest_text(crypto_generichash_state *digest);
