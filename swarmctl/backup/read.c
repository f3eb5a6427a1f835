/* A backup is read several times, each from start to end, since a .tar.gz allows nothing else.
 *
 * Invariants:
 * - The file is untrusted. Each part is read only at its turn in backup_parts(), and only into its own
 *   folder.
 * - Nothing is unpacked before backup_verify() has compared the digest.
 * - No database reaches the runtime before the carryover has been applied to it. */
#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/spec/journal.h"
#include "swarmctl/backup/backup.h"
#include "swarmctl/home/home.h"
#include "swarmctl/terminal/output.h"

static const size_t max_text_bytes = 64 * MIB;

typedef struct {
    crypto_generichash_state digest;
    Tarball *in;
    TarEntry *entry;    /* the one that `in` is at */
    Manifest *manifest; /* zeroed, and filled as the reading begins */
    /* For unpacking. */
    const Pool *pool;
    const json_t *placements;
    const Carryover *carryover;
    const Storage *storage;
    StoreCopy front; /* held until the entry agent's journal is unpacked too */
} Reading;

static Error *read_text(Reading *reading, const char *name, Buf *text) {
    if (!reading->entry || !text_is(archive_entry_pathname(reading->entry), name))
        return error_new(ERR_INVALID, "%s is not where it belongs", name);
    size_t size = MIN((size_t)archive_entry_size(reading->entry), max_text_bytes);
    la_ssize_t got = archive_read_data(reading->in, buf_reserve(text, size), size);
    buf_resize(text, (size_t)MAX(got, 0));
    return tarball_check(reading->in, got) ?: tarball_next(reading->in, &reading->entry);
}

static Error *read_manifest(Reading *reading) {
    AUTO_BUF text = {0};
    Error *err = tarball_next(reading->in, &reading->entry) ?: read_text(reading, BACKUP_MANIFEST, &text);
    crypto_generichash_update(&reading->digest, (const unsigned char *)buf_text(&text), text.length);
    return err ?: manifest_parse(buf_text(&text), text.length, reading->manifest);
}

static bool is_at(const Reading *reading, const char *folder) {
    return reading->entry && path_is_within(archive_entry_pathname(reading->entry) ?: "", folder);
}

/* Copies the entries of `folder`, if the reading is at them, into the folder `to` of `writer`. With no
 * writer, they go into the digest. `owner` may be NULL. */
static Error *copy_part(Reading *reading, const char *folder, const char *to, Tarball *writer,
                        const char *owner) {
    Error *err = NULL;
    while (!err && is_at(reading, folder)) {
        AUTO(TarEntry) moved = NULL;
        err = tarball_move(reading->entry, folder, to, &moved);
        if (moved) {
            tarball_set_owner(moved, owner);
            err = tarball_copy(reading->in, moved, writer, writer ? NULL : &reading->digest);
        }
        err = err ?: tarball_next(reading->in, &reading->entry);
    }
    return err || !writer ? err : tarball_check(writer, archive_write_close(writer));
}

static Error *load_part(Reading *reading, const char *folder, const Stored *stored, const Storage *storage) {
    AUTO(char) home = agentfile_home();
    AUTO(char) owner = NULL;
    AUTO_FD fd = -1;
    AUTO(Tarball) writer = NULL;
    Error *err = storage->owner ? storage->owner(stored->part, &owner) : NULL;
    return err ?: file_scratch(home, &fd) ?: tarball_create(fd, false, &writer)
                     ?: copy_part(reading, folder, stored->part, writer, owner) ?: storage->load(stored, fd);
}

static Error *unpack_copy(Reading *reading, const char *folder, const char *scratch, StoreCopy *copy) {
    AUTO(Tarball) disk = tarball_disk_writer();
    return store_copy_begin(copy, scratch) ?: copy_part(reading, folder, copy->dir, disk, NULL);
}

/* Takes `err`. A database that is too damaged to be amended must not be used, as revoked tokens would work
 * again and cancelled schedules run. An empty file takes its place, which the daemon reports. */
static Error *replace_if_damaged(Error *taken, const StoreCopy *copy, const char *agent) {
    AUTO(Error) err = taken;
    if (!err || !text_is(err->code, JOURNAL_DAMAGED))
        return MOVE(err);
    output(stderr, YELLOW, "warning: %s cannot use its %s, which is left beside an empty one as %s\n",
           agent ?: "the swarm", agent ? "journal" : "front store", store_copy_set_aside_file(copy));
    AUTO(char) path = path_join(copy->dir, store_copy_file(copy));
    AUTO(char) set_aside = path_join(copy->dir, store_copy_set_aside_file(copy));
    rename(path, set_aside);
    return file_write(path, "", 0, 0600);
}

/* Clears the copy once it is packed, so that the disk need not hold it three times. */
static Error *load_copy(const Reading *reading, StoreCopy *copy, const Stored *stored) {
    AUTO(char) home = agentfile_home();
    AUTO_FD fd = -1;
    AUTO(Tarball) in = NULL;
    Error *err = file_scratch(home, &fd) ?: tarball_pack(copy->dir, copy->part, fd) ?: tarball_open(fd, &in);
    store_copy_clear(copy);
    Reading amended = {.in = in};
    return err ?: tarball_next(in, &amended.entry) ?: load_part(&amended, copy->part, stored, reading->storage);
}

/* `journal` is the entry agent's, which has the accounts if the backup has no front store yet. */
static Error *load_front(Reading *reading, const StoreCopy *journal) {
    AUTO(char) home = agentfile_home();
    StoreCopy *front = &reading->front;
    Stored stored = pool_stored(reading->pool, NULL, PART_FRONT);
    stored.placement = jget(reading->placements, stored.entry);
    Error *err = front->dir ? NULL : store_copy_begin(front, home);
    if (err)
        return err;
    err = store_copy_migrate(front, journal, reading->carryover->manifest->entry)
              ?: carryover_apply(reading->carryover, NULL, front);
    return replace_if_damaged(err, front, NULL) ?: load_copy(reading, front, &stored);
}

static Error *load_journal(Reading *reading, const char *folder, const Stored *stored) {
    AUTO(char) home = agentfile_home();
    AUTO_STORE_COPY copy = {.part = PART_JOURNAL};
    Error *err = unpack_copy(reading, folder, home, &copy);
    if (!err && text_is(stored->agent, reading->carryover->manifest->entry))
        err = load_front(reading, &copy);
    err = err
              ?: replace_if_damaged(carryover_apply(reading->carryover, stored->agent, &copy), &copy,
                                    stored->agent);
    return err ?: load_copy(reading, &copy, stored);
}

static Error *read_part(Reading *reading, const BackupPart *part) {
    const char *folder = part->folder;
    if (!reading->pool)
        return copy_part(reading, folder, folder, NULL, NULL);
    AUTO(char) home = agentfile_home();
    Stored stored = pool_stored(reading->pool, part->agent, part->name);
    stored.placement = stored.agent ? jget(reading->placements, stored.agent) : NULL;
    Error *err;
    if (text_is(stored.part, PART_FRONT))
        err = unpack_copy(reading, folder, home, &reading->front);
    else if (text_is(stored.part, PART_JOURNAL))
        err = load_journal(reading, folder, &stored);
    else
        err = load_part(reading, folder, &stored, backup_storage_of(stored.part, reading->storage));
    return error_wrap(err, "the %s of %s", stored.part, stored.agent ?: "the swarm");
}

static Error *read_parts(Reading *reading) {
    AUTO_PARTS parts = backup_parts(reading->manifest);
    Error *err = NULL;
    EACH_OF(parts, part)
        if (!err && is_at(reading, part->folder))
            err = read_part(reading, part);
    return err;
}

/* The caller frees `*in`. */
static Error *begin_reading(Reading *reading, int fd, Tarball **in) {
    crypto_generichash_init(&reading->digest, NULL, 0, crypto_generichash_BYTES);
    Error *err = tarball_open(fd, in);
    reading->in = *in;
    return err ?: read_manifest(reading);
}

static Error *read_all(Reading *reading, int fd) {
    AUTO(Tarball) in = NULL;
    Error *err = begin_reading(reading, fd, &in) ?: read_parts(reading);
    if (err || reading->pool)
        return err;
    AUTO(char) found = backup_digest_text(&reading->digest);
    AUTO_BUF stated = {0};
    err = read_text(reading, BACKUP_DIGEST, &stated);
    if (!err && !text_is(found, buf_text(&stated)))
        err = error_new(ERR_INVALID, "its content does not match its digest");
    return err;
}

/* `agent` is NULL for the front store. */
typedef Error *DatabaseVisit(const StoreCopy *copy, const char *agent, void *user);

/* Unpacks one database at a time in `scratch`. */
static Error *visit_databases(int fd, const char *scratch, DatabaseVisit *visit, void *user) {
    AUTO_MANIFEST manifest = {0};
    Reading reading = {.manifest = &manifest};
    AUTO(Tarball) in = NULL;
    Error *err = begin_reading(&reading, fd, &in);
    AUTO_PARTS parts = backup_parts(&manifest);
    EACH_OF(parts, part) {
        if (err || !part->is_database)
            break;
        AUTO_STORE_COPY copy = {.part = part->name};
        err = unpack_copy(&reading, part->folder, scratch, &copy) ?: visit(&copy, part->agent, user);
        err = error_wrap(err, "%s", part->agent ?: "the swarm");
    }
    return err;
}

static Error *list_damage(const StoreCopy *copy, const char *agent, void *user) {
    Buf *damage = user;
    AUTO(Error) err = store_copy_check(copy);
    if (!err || !text_is(err->code, JOURNAL_DAMAGED))
        return MOVE(err);
    buf_printf(damage, "%s%s: %s", damage->length ? "; " : "", agent ?: "the swarm", err->message);
    return NULL;
}

Error *backup_check_databases(int fd, const char *scratch) {
    AUTO_BUF damage = {0};
    Error *err = visit_databases(fd, scratch, list_damage, &damage);
    if (err || !damage.length)
        return err;
    return error_code(error_new(ERR_FAILED, "%s", damage.data), JOURNAL_DAMAGED);
}

typedef struct {
    const char *first;
    bool first_has_rows, root_has_rows;
} Candidates;

static Error *inspect_candidate(const StoreCopy *copy, const char *agent, void *user) {
    Candidates *candidates = user;
    if (text_is(agent, candidates->first))
        return store_copy_has_front_rows(copy, &candidates->first_has_rows);
    return text_is(agent, "root") ? store_copy_has_front_rows(copy, &candidates->root_has_rows) : NULL;
}

/* Format 1 has the agents in the agentfile's order. The entry agent was the first or, in one dialect, "root".
 * If their journals do not tell the two apart, the agentfile as it is now decides. */
Error *backup_find_entry(int fd, Manifest *manifest, const char *expected) {
    if (manifest->entry && jget(manifest->agents, manifest->entry))
        return NULL;
    Candidates found = {.first = json_object_iter_key(json_object_iter(manifest->agents))};
    bool is_first = !jget(manifest->agents, "root") || text_is(found.first, "root");
    Error *err = NULL;
    if (!is_first) {
        AUTO(char) home = agentfile_home();
        err = visit_databases(fd, home, inspect_candidate, &found);
        is_first = found.first_has_rows != found.root_has_rows ? found.first_has_rows
                                                               : text_is(found.first, expected);
    }
    text_set(&manifest->entry, is_first ? found.first : "root");
    return err;
}

Error *backup_verify(int fd, Manifest *zeroed) {
    Error *err = read_all(&(Reading){.manifest = zeroed}, fd);
    if (!err || error_is(err, ERR_INTERRUPTED) || error_is(err, ERR_CONFLICT))
        return err;
    err->kind = ERR_FAILED;
    return error_wrap(err, "it is damaged, or not a backup");
}

Error *backup_unpack(int fd, const Pool *pool, const json_t *placements, const Carryover *carryover) {
    AUTO_MANIFEST manifest = {0};
    Reading reading = {.manifest = &manifest,
                       .pool = pool,
                       .placements = placements,
                       .carryover = carryover,
                       .front.part = PART_FRONT};
    Error *err = backup_storage(pool->runtime, &reading.storage) ?: read_all(&reading, fd);
    store_copy_clear(&reading.front);
    return err;
}
