/* A backup is a .tar.gz of, in this order:
 *   backup.json            {format, version, created_at, swarm, runtime, changes, agents, entry, files,
 *                           options?, folder?}
 *   front/…                the front door's store
 *   agents/AGENT/PART/…    see storage.h; all the journals come first
 *   files/…                the swarm's files, such as imported packages
 *   digest                 BLAKE2b of the data and names of all the above, in hex
 * `changes` and `agents` are the pool's, and `files` is where they expect the swarm's files. `options` are
 * as in options.h, for a project in `folder`. It holds no spec, and none of the pool's secrets.
 *
 * Format 1, which is still read, has no `entry` and no front/: the entry agent's journal has those tables. */
#pragma once

#include "swarmctl/archive/tarball.h"
#include "swarmctl/backup/carryover.h"
#include "swarmctl/home/home.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/runtime/storage.h"

#define BACKUP_DIGEST "digest"
enum { BACKUP_FORMAT = 2 };

/* Of a swarm that runs or is down, whose lock the caller holds. `path` appears whole, with sound journals, or
 * not at all. */
MUST_USE Error *backup_write(Pool *pool, const char *path);

/* Reads the whole file and checks it. The caller owns the manifest. */
MUST_USE Error *backup_verify(int fd, json_t **manifest);
/* Which agent was the first when the backup was made. `expected` is the one that the agentfile has now. */
const char *backup_entry(const json_t *manifest, const char *expected);
/* Unpacks the front store and each journal of a verified backup in the folder `scratch`, and checks it. The
 * error names all that are damaged, and has the code JOURNAL_DAMAGED. */
MUST_USE Error *backup_check_journals(int fd, const char *scratch);
/* Gives the parts in a verified backup to the runtime of `pool`, which has none yet. `placements` is by
 * agent. */
MUST_USE Error *backup_unpack(int fd, const Pool *pool, const json_t *placements, const Carryover *carryover);

/* For the two halves. */

MUST_USE Error *backup_storage(const char *runtime, const Storage **storage);
/* `runtime`, or for the swarm's files the storage that this machine is. */
const Storage *backup_storage_of(const char *part, const Storage *runtime);
/* Whether the part is a journal or the front store. */
bool backup_is_database(const char *part);
/* The folder of each part that these agents may have, to {agent?, part}. The caller owns it. */
json_t *backup_folders(const json_t *agents);
/* The caller frees the text. */
MUST_USE char *backup_digest_text(crypto_generichash_state *digest);
