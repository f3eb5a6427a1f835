#include <fcntl.h>

#include "lib/base/file.h"
#include "swarmctl/agentfile/env/env.h"
#include "swarmctl/backup/backup.h"

static const size_t max_text_bytes = 64 * MIB;

typedef struct {
    crypto_generichash_state digest;
    Tarball *in;
    TarEntry *entry; /* the one that `in` is at */
    json_t *manifest;
    const json_t *pool; /* NULL to verify and no more */
    const json_t *placements;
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

/* Copies the entries of `folder`, if the reading is at them. `writer` and `owner` may be NULL. */
static Error *copy_part(Reading *reading, const char *folder, const char *part, Tarball *writer,
                        const char *owner) {
    Error *err = NULL;
    while (!err && reading->entry && path_is_within(archive_entry_pathname(reading->entry) ?: "", folder)) {
        AUTO(TarEntry) moved = NULL;
        err = tarball_move(reading->entry, folder, writer ? part : folder, &moved);
        if (moved && owner) {
            archive_entry_set_uid(moved, strtol(owner, NULL, 10));
            archive_entry_set_gid(moved, strtol(strchr(owner, ':') + 1, NULL, 10));
        }
        err = err ?: (moved ? tarball_copy(reading->in, moved, writer, &reading->digest) : NULL) ?: tarball_next(reading->in, &reading->entry);
    }
    return err;
}

static Error *load_part(Reading *reading, const char *folder, const Stored *stored) {
    const Storage *storage = stored->agent ? reading->storage : &backup_files_storage;
    AUTO(char) home = agentfile_home();
    AUTO(char) owner = NULL;
    AUTO_FD fd = -1;
    AUTO(Tarball) writer = NULL;
    Error *err = (storage->owner ? storage->owner(stored->part, &owner) : NULL) ?: file_scratch(home, &fd) ?: tarball_create(fd, false, &writer)
                     ?: copy_part(reading, folder, stored->part, writer, owner) ?: tarball_check(writer, archive_write_close(writer)) ?: storage->load(stored, fd);
    return error_wrap(err, "the %s of %s", stored->part, stored->agent ?: "the swarm");
}

static Error *read_parts(Reading *reading) {
    AUTO(json_t) folders = backup_folders(jget(reading->manifest, "agents"));
    Error *err = NULL;
    EACH_MEMBER(folders, folder, part) {
        Stored stored = {reading->pool, jstr(part, "agent"), jstr(part, "part"), NULL};
        stored.placement = stored.agent ? jget(reading->placements, stored.agent) : NULL;
        if (!err && reading->entry && path_is_within(archive_entry_pathname(reading->entry) ?: "", folder))
            err = reading->pool ? load_part(reading, folder, &stored)
                                : copy_part(reading, folder, stored.part, NULL, NULL);
    }
    return err;
}

static Error *read_all(Reading *reading, int fd) {
    AUTO(Tarball) in = NULL;
    crypto_generichash_init(&reading->digest, NULL, 0, crypto_generichash_BYTES);
    Error *err = tarball_open(fd, &in);
    reading->in = in;
    err = err ?: read_manifest(reading) ?: read_parts(reading);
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

Error *backup_unpack(int fd, const json_t *pool, const json_t *placements) {
    Reading reading = {.pool = pool, .placements = placements};
    Error *err = backup_storage(jstr(pool, "runtime"), &reading.storage) ?: read_all(&reading, fd);
    json_decref(reading.manifest);
    return err;
}

bool backup_is_at(const char *path) {
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(Tarball) in = NULL;
    TarEntry *first = NULL;
    AUTO(Error) err = tarball_open(fd, &in) ?: tarball_next(in, &first);
    return !err && first && text_is(archive_entry_pathname(first), BACKUP_MANIFEST);
}
