/* Version 0.1.0 kept accounts, Tasks, shared stores and the audit trail in the entry agent's journal. A
 * daemon moves them from its own journal when it first opens the store, which is not enough if the first `up`
 * after the upgrade also changes the entry agent.
 *
 * Invariants:
 * - The former journal is only read, so a failure loses nothing, and the next `up` tries again.
 * - The file with the former agent's name is written last, so a copy that has it is whole. */
#include "swarmctl/swarm/front_store.h"

#include "lib/base/file.h"
#include "lib/spec/journal.h"
#include "swarmctl/archive/tarball.h"
#include "swarmctl/home/home.h"

#define FORMER_DIR PART_FRONT "/" FRONT_STORE_FORMER
#define FORMER_NAME_FILE FORMER_DIR "/" FRONT_STORE_FORMER_NAME

/* `*reader` stays NULL if there is no such part. */
static Error *open_part(const Storage *storage, Stored stored, int *fd, Tarball **reader) {
    AUTO(char) home = agentfile_home();
    AUTO(Error) err = file_scratch(home, fd) ?: storage->save(&stored, *fd);
    if (error_is(err, ERR_NOT_FOUND))
        return NULL;
    return MOVE(err) ?: tarball_open(*fd, reader);
}

static Error *find_store(const Storage *storage, const Pool *pool, bool *found) {
    AUTO_FD fd = -1;
    AUTO(Tarball) reader = NULL;
    Error *err = open_part(storage, pool_stored(pool, NULL, PART_FRONT), &fd, &reader);
    for (TarEntry *entry; reader && !err && !*found && !(err = tarball_next(reader, &entry)) && entry;) {
        const char *path = archive_entry_pathname(entry);
        *found = text_is(path, PART_FRONT "/" FRONT_STORE_FILE) || text_is(path, FORMER_NAME_FILE);
    }
    return err;
}

/* A file with `text`, or with NULL a folder. */
static Error *add_entry(Tarball *writer, const char *path, const char *text, const char *owner) {
    AUTO(TarEntry) entry = archive_entry_new();
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, text ? AE_IFREG | 0600 : AE_IFDIR | 0700);
    archive_entry_set_mtime(entry, clock_unix_ms() / 1000, 0);
    archive_entry_set_size(entry, text ? (la_int64_t)strlen(text) : 0);
    tarball_set_owner(entry, owner);
    Error *err = tarball_check(writer, archive_write_header(writer, entry));
    return err || !text ? err : tarball_check(writer, archive_write_data(writer, text, strlen(text)));
}

/* Writes a front part that holds the `journal` part of the agent `former`, without the spec and its keys. */
static Error *repack(Tarball *journal, const char *former, const char *owner, int fd) {
    AUTO(Tarball) writer = NULL;
    Error *err = tarball_create(fd, false, &writer) ?: add_entry(writer, PART_FRONT, NULL, owner);
    for (TarEntry *entry; !err && !(err = tarball_next(journal, &entry)) && entry;) {
        AUTO(TarEntry) moved = NULL;
        if (!text_after(archive_entry_pathname(entry) ?: "", PART_JOURNAL "/" SPEC_SEALED_NAME))
            err = tarball_move(entry, PART_JOURNAL, FORMER_DIR, &moved);
        if (!moved)
            continue;
        tarball_set_owner(moved, owner);
        err = tarball_copy(journal, moved, writer, NULL);
    }
    return err ?: add_entry(writer, FORMER_NAME_FILE, former, owner) ?: tarball_check(writer, archive_write_close(writer));
}

static Error *copy_journal(const Storage *storage, const char *former, const Pool *pool,
                           const Stored *front) {
    AUTO_FD saved = -1;
    AUTO(Tarball) journal = NULL;
    Error *err = open_part(storage, pool_stored(pool, former, PART_JOURNAL), &saved, &journal);
    if (err || !journal)
        return err;
    AUTO(char) home = agentfile_home();
    AUTO(char) owner = NULL;
    AUTO_FD fd = -1;
    err = storage->owner ? storage->owner(PART_FRONT, &owner) : NULL;
    return err ?: file_scratch(home, &fd) ?: repack(journal, former, owner, fd) ?: storage->load(front, fd);
}

static Error *import_former(const Storage *storage, const char *former, const Pool *pool,
                            const Stored *front) {
    bool has_store = false;
    Error *err = find_store(storage, pool, &has_store);
    if (!err && !has_store)
        err = copy_journal(storage, former, pool, front);
    return error_wrap(err, "hand the accounts and Tasks from %s to %s", former, pool->entry);
}

Error *front_store_hand_over(const Runtime *runtime, const char *former, const Pool *pool, const Plan *plan) {
    const Storage *storage = runtime->storage;
    const Workload *entry = MAP_FIND(plan->workloads, plan->entry);
    if (!entry->will_start)
        return NULL;
    AUTO(json_t) placement = text_list_to_json(&entry->placement);
    Stored front = pool_stored(pool, NULL, PART_FRONT);
    front.placement = placement;
    /* Even for the same entry agent: an `up` that then failed may have moved the store away from it. */
    Error *err = storage->follow_entry ? storage->follow_entry(&front) : NULL;
    if (err || !former || text_is(former, pool->entry))
        return error_wrap(err, "move the front door's store to %s", pool->entry);
    return import_former(storage, former, pool, &front);
}
