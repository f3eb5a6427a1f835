/* All that a daemon keeps on disk: its agent's journal and, at the entry agent, the front door's store. Each
 * group of tables has a header beside this one. Callers know neither SQL nor which file a table is in.
 *
 * - A function that starts no Op queues a write, which outlasts a full disk: it is kept and tried again.
 * - A `*_start` function sees what was written to its table before it, and ends once its own change is on
 *   disk.
 * - Writes to the same file reach the disk in order. There is no order between the two files.
 * - A visitor gets each row in turn, with `then.user`, just before `then.done`, unless the Op has failed or
 *   been cancelled. The row is borrowed for that call.
 * - Arguments are copied before the function returns. */
#pragma once

#include "lib/base/base.h"

typedef struct Store Store;

typedef struct {
    const char *state_dir; /* NULL for a front door alone, which has only the front door's tables */
    /* NULL keeps the front door's tables in the journal. Otherwise a new front store takes them over from it.
     */
    const char *front_dir;
    const char *agent;   /* its name, for the audit trail */
    Callback *on_change; /* optional: after each commit of the journal, and when store_fault() changes */
    void *user;
} StoreOptions;

/* A damaged file is not an error here: see store_damage(). */
MUST_USE Error *store_open(const StoreOptions *options, Store **out);
/* Commits what is queued. Accepts NULL. */
void store_close(Store *store);
DEFINE_AUTO(Store, store_close)
/* Says that the daemon has read what it needs to start, and checks the rest of the files in the background.
 */
void store_end_start_up(Store *store);

/* Once this has not been called for half a second, the store drops its caches and idle threads, and the
 * process gives its free memory back to the system. Each read counts as a call. */
void store_trim_soon(Store *store);

/* A write to the journal waits up to 5 ms for others to share its fsync. This commits it at once. */
void store_flush(Store *store);
/* The highest ticket (see runs.h) that is on disk. */
uint64_t store_synced(const Store *store);
/* These end when all that was written before is on disk, and fail if the disk refuses it for now. */
Op *store_sync_start(Store *store, Then then);
Op *store_front_sync_start(Store *store, Then then);

/* Why nothing can be saved at present in the journal, or in the front door's tables; or NULL. */
const Error *store_fault(const Store *store);
const Error *store_front_fault(const Store *store);
/* The first damage found in either file, or NULL. A damaged file is used for as long as it can be. If it
 * cannot be opened, or fails a read during start-up, it reads as empty until then and is a fault afterwards.
 */
const Error *store_damage(const Store *store);
/* Renames each damaged file and stops using it, so that the next daemon begins a new one. */
MUST_USE Error *store_set_aside(Store *store);

typedef struct {
    int64_t bytes; /* of both files */
    int64_t disk_free_bytes, disk_bytes;
    bool is_new; /* this daemon created the journal */
} StoreStatus;
StoreStatus store_status(const Store *store);

/* A snapshot, for copying the files while the daemon runs. The Op ends when they hold all that was written
 * before it. Later writes are held back until the release, and stay out of the main files until the end. */
Op *store_snapshot_start(Store *store, Then then);
void store_snapshot_release(Store *store);
void store_snapshot_end(Store *store);
