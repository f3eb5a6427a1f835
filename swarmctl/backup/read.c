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
    TarEntry *entry; /* the one that `in` is at */
    json_t *manifest;
    /* For unpacking. */
    const json_t *pool, *placements;
    const Carryover *carryover;
    const Storage *storage;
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
    Error *err = tarball_next(reading->in, &reading->entry) ?: read_text(reading, BACKUP_MANIFEST, &text) ?: json_parse(text.data, text.length, &reading->manifest);
    crypto_generichash_update(&reading->digest, (const unsigned char *)buf_text(&text), text.length);
    const json_t *manifest = reading->manifest;
    if (jint(manifest, "format") > BACKUP_FORMAT) {
        error_free(err);
        err = error_new(ERR_CONFLICT, "it has format %lld, and this version reads up to %d",
                        (long long)jint(manifest, "format"), BACKUP_FORMAT);
        return error_remedy(err, "upgrade swarmctl");
    }
    bool is_whole = jint(manifest, "format") == BACKUP_FORMAT && jstr(manifest, "runtime") &&
                    jstr(manifest, "swarm") && jstr(manifest, "created_at") && jstr(manifest, "files") &&
                    json_is_object(jget(manifest, "agents"));
    return err ?: is_whole ? NULL : error_new(ERR_INVALID, "%s lacks some of its keys", BACKUP_MANIFEST);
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
        if (moved && owner) {
            archive_entry_set_uid(moved, strtol(owner, NULL, 10));
            archive_entry_set_gid(moved, strtol(strchr(owner, ':') + 1, NULL, 10));
        }
        if (moved)
            err = tarball_copy(reading->in, moved, writer, writer ? NULL : &reading->digest);
        err = err ?: tarball_next(reading->in, &reading->entry);
    }
    return err ?: writer ? tarball_check(writer, archive_write_close(writer)) : NULL;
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

static Error *unpack_journal(Reading *reading, const char *folder, const char *scratch, JournalCopy *copy) {
    AUTO(Tarball) disk = tarball_disk_writer();
    return journal_copy_begin(copy, scratch) ?: copy_part(reading, folder, copy->dir, disk, NULL);
}

/* A journal that is too damaged to be amended must not be used, as revoked tokens would work again. An empty
 * one takes its place, which its agent reports. */
static Error *amend_journal(const Reading *reading, const char *agent, const JournalCopy *copy) {
    AUTO(Error) err = carryover_apply(reading->carryover, agent, copy);
    if (!err || !text_is(err->code, JOURNAL_DAMAGED))
        return MOVE(err);
    output(stderr, YELLOW,
           "warning: %s cannot use its journal, which is left beside an empty one as " JOURNAL_SET_ASIDE "\n",
           agent);
    AUTO(char) path = path_join(copy->dir, JOURNAL_FILE);
    AUTO(char) aside = path_join(copy->dir, JOURNAL_SET_ASIDE);
    rename(path, aside);
    return file_write(path, "", 0, 0600);
}

static Error *load_journal(Reading *reading, const char *folder, const Stored *stored) {
    AUTO(char) home = agentfile_home();
    AUTO_JOURNAL_COPY copy = {0};
    AUTO_FD fd = -1;
    AUTO(Tarball) in = NULL;
    Error *err = unpack_journal(reading, folder, home, &copy) ?: amend_journal(reading, stored->agent, &copy)
                     ?: file_scratch(home, &fd) ?: tarball_pack(copy.dir, PART_JOURNAL, fd) ?: tarball_open(fd, &in);
    journal_copy_clear(&copy);
    Reading amended = {.in = in};
    return err ?: tarball_next(in, &amended.entry) ?: load_part(&amended, PART_JOURNAL, stored, reading->storage);
}

static Error *read_part(Reading *reading, const char *folder, const json_t *part) {
    if (!reading->pool)
        return copy_part(reading, folder, folder, NULL, NULL);
    Stored stored = {reading->pool, jstr(part, "agent"), jstr(part, "part"), NULL};
    stored.placement = stored.agent ? jget(reading->placements, stored.agent) : NULL;
    Error *err =
        text_is(stored.part, PART_JOURNAL)
            ? load_journal(reading, folder, &stored)
            : load_part(reading, folder, &stored, stored.agent ? reading->storage : &backup_files_storage);
    return error_wrap(err, "the %s of %s", stored.part, stored.agent ?: "the swarm");
}

static Error *read_parts(Reading *reading) {
    AUTO(json_t) folders = backup_folders(jget(reading->manifest, "agents"));
    Error *err = NULL;
    EACH_MEMBER(folders, folder, part)
        if (!err && is_at(reading, folder))
            err = read_part(reading, folder, part);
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
    return err
               ?: text_is(found, buf_text(&stated))
                  ? NULL
                  : error_new(ERR_INVALID, "its content does not match its digest");
}

Error *backup_check_journals(int fd, const char *scratch) {
    Reading reading = {0};
    AUTO(Tarball) in = NULL;
    AUTO_BUF damage = {0};
    Error *err = begin_reading(&reading, fd, &in);
    AUTO(json_t) manifest = reading.manifest;
    AUTO(json_t) folders = backup_folders(jget(manifest, "agents"));
    EACH_MEMBER(folders, folder, part) {
        if (err || !jstr_is(part, "part", PART_JOURNAL))
            break;
        AUTO_JOURNAL_COPY copy = {0};
        err = error_wrap(unpack_journal(&reading, folder, scratch, &copy) ?: journal_copy_check(&copy), "%s",
                         jstr(part, "agent"));
        if (err && text_is(err->code, JOURNAL_DAMAGED)) {
            buf_printf(&damage, "%s%s", damage.length ? "; " : "", err->message);
            error_free(MOVE(err));
        }
    }
    if (err || !damage.length)
        return err;
    return error_code(error_new(ERR_FAILED, "%s", damage.data), JOURNAL_DAMAGED);
}

Error *backup_verify(int fd, json_t **manifest) {
    Reading reading = {0};
    Error *err = read_all(&reading, fd);
    if (!err) {
        *manifest = reading.manifest;
        return NULL;
    }
    json_decref(reading.manifest);
    if (error_is(err, ERR_INTERRUPTED) || error_is(err, ERR_CONFLICT))
        return err;
    err->kind = ERR_FAILED;
    return error_wrap(err, "it is damaged, or not a backup");
}

Error *backup_unpack(int fd, const json_t *pool, const json_t *placements, const Carryover *carryover) {
    Reading reading = {.pool = pool, .placements = placements, .carryover = carryover};
    Error *err = backup_storage(jstr(pool, "runtime"), &reading.storage) ?: read_all(&reading, fd);
    json_decref(reading.manifest);
    return err;
}
