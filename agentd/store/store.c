#include <sys/statvfs.h>

#include "agentd/store/internal.h"
#include "agentd/store/migration.h"
#include "lib/spec/journal.h"

static Error *open_front(Store *store, const char *dir) {
    Migration migration = {store->dir, dir, store->agent, db_queue_database(store->journal), NULL};
    Error *err =
        migration_prepare(&migration) ?: db_queue_open(&front_schema, dir, NULL, NULL, &store->front);
    if (err)
        return err;
    migration.front = db_queue_database(store->front);
    err = migration.front ? migration_run(&migration) : NULL;
    if (err && text_is(err->code, JOURNAL_DAMAGED))
        db_queue_disable(store->front, MOVE(err));
    return err ?: db_queue_run(store->front);
}

/* Resuming from what is left could repeat side effects, so a person must ask for that. Closing the file
 * removes the broken log, and the next daemon carries on. */
static void disable_if_commits_were_lost(DbQueue *journal) {
    const Database *db = db_queue_database(journal);
    if (db && database_has_lost_commits(db))
        db_queue_disable(journal, error_copy(db_queue_damage(journal)));
}

Error *store_open(const StoreOptions *options, Store **out) {
    AUTO(Store) store = xalloc(sizeof *store);
    store->has_journal = options->state_dir;
    store->dir = xstrdup(options->state_dir ?: options->front_dir);
    store->front_dir = xstrdup(options->front_dir ?: options->state_dir);
    store->agent = xstrdup(options->agent ?: "");
    Error *err = db_queue_open(store->has_journal ? &journal_schema : &front_schema, store->dir,
                               options->on_change, options->user, &store->journal);
    store->front = store->journal;
    if (!err && store->has_journal)
        disable_if_commits_were_lost(store->journal);
    if (!err && store->has_journal && options->front_dir)
        err = open_front(store, options->front_dir);
    err = err ?: db_queue_run(store->journal);
    if (!err)
        *out = MOVE(store);
    return err;
}

void store_close(Store *store) {
    if (!store)
        return;
    if (store_has_front(store))
        db_queue_close(store->front);
    db_queue_close(store->journal);
    free(store->dir);
    free(store->front_dir);
    free(store->agent);
    free(store);
}

void store_end_start_up(Store *store) {
    EACH_FILE(store, file)
        db_queue_end_start_up(file);
}

void store_trim_soon(Store *store) {
    db_queue_trim_soon(store->journal);
}

void store_flush(Store *store) {
    db_queue_flush(store->journal);
}

uint64_t store_synced(const Store *store) {
    return db_queue_synced(store->journal);
}

Op *store_sync_start(Store *store, Then then) {
    return db_queue_sync_start(store->journal, then);
}

Op *store_front_sync_start(Store *store, Then then) {
    return db_queue_sync_start(store->front, then);
}

const Error *store_fault(const Store *store) {
    return db_queue_fault(store->journal);
}

const Error *store_front_fault(const Store *store) {
    return db_queue_fault(store->front);
}

const Error *store_damage(const Store *store) {
    return db_queue_damage(store->journal) ?: db_queue_damage(store->front);
}

Error *store_set_aside(Store *store) {
    if (!store_damage(store))
        return error_new(ERR_CONFLICT, "its journal is not damaged");
    Error *err = NULL;
    EACH_FILE(store, file)
        if (!err && db_queue_damage(file))
            err = db_queue_set_aside(file);
    return err;
}

StoreStatus store_status(const Store *store) {
    struct statvfs disk = {0};
    statvfs(store->dir, &disk);
    StoreStatus status = {.disk_free_bytes = (int64_t)disk.f_bavail * (int64_t)disk.f_frsize,
                          .disk_bytes = (int64_t)disk.f_blocks * (int64_t)disk.f_frsize,
                          .is_new = db_queue_is_new(store->journal)};
    EACH_FILE(store, file)
        status.bytes += db_queue_bytes(file);
    return status;
}

static Error *pin(Database *db, void *nothing) {
    return database_pin(db);
}

static Error *unpin(Database *db, void *nothing) {
    database_unpin(db);
    return NULL;
}

Op *store_snapshot_start(Store *store, Then then) {
    Op *all = op_all(false, then);
    EACH_FILE(store, file) {
        db_queue_hold(file, false);
        db_queue_sync_start(file, op_all_slot(all));
        db_queue_call_start(file, pin, NULL, op_all_slot(all));
        db_queue_hold(file, true);
    }
    return all;
}

void store_snapshot_release(Store *store) {
    EACH_FILE(store, file)
        db_queue_hold(file, false);
}

void store_snapshot_end(Store *store) {
    store_snapshot_release(store);
    EACH_FILE(store, file)
        db_queue_call_start(file, unpin, NULL, DETACHED);
}
