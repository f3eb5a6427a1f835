/* Invariants:
 * - Free pages are given back a few at a time, and before more are freed: SQLite searches its whole list of
 *   them for each.
 * - Each batch is synced. A power cut could otherwise keep a later one and not an earlier, which looks like a
 *   damaged log (lost_commits.c), and the agent would wait for a person.
 * - Nothing is changed while a backup has the file pinned, as the log would grow by all of it.
 * - While runs are committing, the batches have about a third of the commit thread's time. */
#include "agentd/store/batches.h"

#include "agentd/store/reserve.h"
#include "lib/base/sequence.h"

enum { FEW_FREE_PAGES = 64, PINNED_PAUSE_MS = 100, BUSY_FOR_MS = 500, PAUSE_FACTOR = 2 };
/* Some 16 MB, which is more than the reserve and the log together. */
enum { BATCHES_ON_FULL_DISK = 64 };

typedef struct {
    Sequence sequence;
    Store *store;
    DbQueue *file;
    NextBatch *next;
    void *user;
    bool empties_log;
    uint64_t seen_synced, busy_until_ms;

    /* The commit thread writes these, and the loop reads them between its calls. */
    bool was_called, was_pinned, has_changed_all, cannot_shrink, is_done;
    uint64_t took_ms;
} Batches;

static Error *shrink(Database *db, void *unused) {
    return database_query(db, NULL, "PRAGMA incremental_vacuum(128)", "");
}

static Error *transact(Database *db, DbCall *change, void *user, bool shrinks) {
    Error *err = database_skip_syncs(db, false) ?: database_begin(db) ?: change(db, user) ?: shrinks ? shrink(db, NULL) : NULL;
    err = err ?: database_commit(db);
    database_roll_back(db);
    return err;
}

Error *batch_commit(Database *db, DbCall *change, void *user) {
    /* Shrinking in the same transaction fills the freed pages at once, so they are written only once. */
    Error *err = transact(db, change, user, true);
    if (!database_is_damage(err))
        return err;
    error_free(err); /* it may have been a page that was to be moved */
    return transact(db, change, user, false);
}

static Error *count_free_pages(Database *db, int64_t *count) {
    return database_integer(
        db, count, "SELECT freelist_count FROM pragma_freelist_count, pragma_auto_vacuum WHERE auto_vacuum",
        "");
}

static Error *do_one(Database *db, Batches *batches) {
    int64_t free_pages = 0;
    Error *err = batches->cannot_shrink ? NULL : count_free_pages(db, &free_pages);
    if (err)
        return err;
    if (free_pages > (batches->has_changed_all ? 0 : FEW_FREE_PAGES)) {
        err = transact(db, shrink, NULL, false);
        batches->cannot_shrink = database_is_damage(err);
        if (batches->cannot_shrink)
            error_free(MOVE(err));
        return err;
    }
    if (!batches->has_changed_all)
        return batches->next(db, batches->user, &batches->has_changed_all);
    err = batches->empties_log ? database_checkpoint(db, true) : NULL;
    batches->is_done = !err;
    return err;
}

/* It keeps the commit thread until there is room again, or the writes that wait would use up the reserve. */
static Error *work_from_reserve(Database *db, Batches *batches) {
    Error *err = NULL;
    for (int i = 0; i < BATCHES_ON_FULL_DISK && !err && !batches->is_done; i++) {
        error_free(database_checkpoint(db, false)); /* the main file shrinks only now */
        err = do_one(db, batches);
    }
    error_free(database_checkpoint(db, false));
    return err;
}

static Error *take_turn(Database *db, void *self) {
    Batches *batches = self;
    batches->was_called = true;
    batches->was_pinned = database_is_pinned(db);
    if (batches->was_pinned)
        return NULL;
    uint64_t began_ms = clock_monotonic_ms();
    Error *err = do_one(db, batches);
    if (error_is(err, ERR_STORAGE) && !database_is_damage(err) && reserve_release(batches->store->dir)) {
        error_free(err);
        return work_from_reserve(db, batches);
    }
    database_checkpoint_if_due(db);
    batches->took_ms = clock_monotonic_ms() - began_ms;
    return err;
}

static Op *call_commit_thread(void *self) {
    Batches *batches = self;
    batches->was_called = false;
    return db_queue_call_start(batches->file, take_turn, batches, NEXT(self));
}

static Op *pause_or_end(void *self) {
    Batches *batches = self;
    /* A file that start-up has found unusable calls nothing, and gives no error. */
    if (batches->is_done || !batches->was_called)
        return sequence_end(self, NULL, NULL);
    uint64_t synced = db_queue_synced(batches->file), now_ms = clock_monotonic_ms();
    if (synced != batches->seen_synced)
        batches->busy_until_ms = now_ms + BUSY_FOR_MS;
    batches->seen_synced = synced;
    uint64_t pause_ms = now_ms < batches->busy_until_ms ? PAUSE_FACTOR * batches->took_ms : 0;
    return sequence_repeat(self, op_sleep(batches->was_pinned ? PINNED_PAUSE_MS : pause_ms, NEXT(self)));
}

Op *batches_start(Store *store, DbQueue *file, NextBatch *next, void *user, bool empties_log, Then then) {
    static Step *const steps[] = {call_commit_thread, pause_or_end, NULL};
    Batches *batches = sequence_new(sizeof *batches, NULL, then);
    batches->store = store;
    batches->file = file;
    batches->next = next;
    batches->user = user;
    batches->empties_log = empties_log;
    batches->seen_synced = db_queue_synced(file);
    return sequence_run(batches, steps);
}
