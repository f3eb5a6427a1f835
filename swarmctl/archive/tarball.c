#include "swarmctl/archive/tarball.h"

#include <dirent.h>
#include <fcntl.h>

#include "lib/base/file.h"
#include "swarmctl/terminal/output.h"

enum { BLOCK_BYTES = 64 * 1024, BREATH_MS = 100, KEPT_MODE_BITS = 01777 };

DEFINE_AUTO(DIR, closedir)

static Error *breathe(void) {
    static uint64_t last_ms;
    if (clock_monotonic_ms() - last_ms < BREATH_MS)
        return NULL;
    last_ms = clock_monotonic_ms();
    return AWAIT(NULL, op_sleep(1, AWAITED));
}

Error *tarball_check(Tarball *tarball, la_ssize_t status) {
    if (status >= ARCHIVE_WARN && status != ARCHIVE_RETRY)
        return NULL;
    int number = archive_errno(tarball);
    bool of_system = number > 0 && number != EILSEQ && number != EINVAL;
    return error_new(ERR_FAILED, "%s%s%s", archive_error_string(tarball) ?: "it is cut short",
                     of_system ? ": " : "", of_system ? strerror(number) : "");
}

Error *tarball_open(int fd, Tarball **out) {
    AUTO(Tarball) reader = archive_read_new();
    archive_read_support_filter_gzip(reader);
    archive_read_support_format_tar(reader);
    Error *err = lseek(fd, 0, SEEK_SET) < 0
                     ? error_errno("it must be a regular file")
                     : tarball_check(reader, archive_read_open_fd(reader, fd, BLOCK_BYTES));
    if (!err)
        *out = MOVE(reader);
    return err;
}

Error *tarball_create(int fd, bool compressed, Tarball **out) {
    AUTO(Tarball) writer = archive_write_new();
    archive_write_set_format_gnutar(writer); /* which takes names as bytes, whatever the locale */
    if (compressed) {
        archive_write_add_filter_gzip(writer);
        archive_write_set_options(writer, "compression-level=1");
    }
    Error *err = tarball_check(writer, archive_write_open_fd(writer, fd));
    if (!err)
        *out = MOVE(writer);
    return err;
}

Tarball *tarball_disk_writer(void) {
    Tarball *disk = archive_write_disk_new();
    archive_write_disk_set_options(disk, ARCHIVE_EXTRACT_PERM | ARCHIVE_EXTRACT_TIME |
                                             ARCHIVE_EXTRACT_SECURE_SYMLINKS |
                                             ARCHIVE_EXTRACT_SECURE_NODOTDOT);
    return disk;
}

Error *tarball_next(Tarball *reader, TarEntry **entry) {
    int status = archive_read_next_header(reader, entry);
    if (status == ARCHIVE_EOF)
        *entry = NULL;
    return tarball_check(reader, status) ?: breathe();
}

static Error *move_path(const char *path, const char *from, const char *to, char **out) {
    if (!path || !path_is_within(path, from) || strstr(path, "/../") || text_ends_with(path, "/.."))
        return error_new(ERR_INVALID, "the entry %s lies outside %s", path ?: "with no name", from);
    *out = xformat("%s%s", to, path + strlen(from));
    return NULL;
}

void tarball_set_owner(TarEntry *entry, const char *owner) {
    if (!owner)
        return;
    archive_entry_set_uid(entry, strtol(owner, NULL, 10));
    archive_entry_set_gid(entry, strtol(strchr(owner, ':') + 1, NULL, 10));
}

Error *tarball_move(TarEntry *entry, const char *from, const char *to, TarEntry **moved) {
    AUTO(char) path = NULL;
    AUTO(char) twin = NULL;
    const char *hardlink = archive_entry_hardlink(entry);
    mode_t type = hardlink ? AE_IFREG : archive_entry_filetype(entry);
    Error *err = move_path(archive_entry_pathname(entry), from, to, &path)
                     ?: (hardlink ? move_path(hardlink, from, to, &twin) : NULL);
    if (!err && type != AE_IFDIR && strlen(path) <= strlen(to) + 1)
        err = error_new(ERR_INVALID, "the entry %s is not a folder", from);
    if (err || (type != AE_IFREG && type != AE_IFDIR && type != AE_IFLNK))
        return err;
    *moved = archive_entry_new();
    archive_entry_copy_pathname(*moved, path);
    archive_entry_set_mode(*moved, type | (archive_entry_perm(entry) & KEPT_MODE_BITS));
    archive_entry_set_mtime(*moved, archive_entry_mtime(entry), 0);
    archive_entry_set_size(*moved, type == AE_IFREG && !twin ? archive_entry_size(entry) : 0);
    if (twin)
        archive_entry_copy_hardlink(*moved, twin);
    else if (type == AE_IFLNK)
        archive_entry_copy_symlink(*moved, archive_entry_symlink(entry));
    return NULL;
}

/* Unlike a header, data that draws a warning has not been written. */
static Error *write_block(Tarball *writer, const char *block, size_t length) {
    la_ssize_t status = writer ? archive_write_data(writer, block, length) : 0;
    return tarball_check(writer, status < 0 ? ARCHIVE_FATAL : ARCHIVE_OK) ?: breathe();
}

Error *tarball_copy(Tarball *reader, TarEntry *entry, Tarball *writer, crypto_generichash_state *digest) {
    static char block[BLOCK_BYTES];
    Error *err = writer ? tarball_check(writer, archive_write_header(writer, entry)) : NULL;
    for (la_ssize_t got; !err && (got = archive_read_data(reader, block, sizeof block));) {
        if (got < 0)
            return tarball_check(reader, ARCHIVE_FATAL);
        if (digest)
            crypto_generichash_update(digest, (unsigned char *)block, (size_t)got);
        err = write_block(writer, block, (size_t)got);
    }
    const char *path = archive_entry_pathname(entry);
    if (digest) /* a folder's name may gain a slash on its way */
        crypto_generichash_update(digest, (const unsigned char *)path,
                                  strlen(path) - text_ends_with(path, "/"));
    return err;
}

static Error *add_data(Tarball *writer, int fd, off_t size, const char *name) {
    static char block[BLOCK_BYTES];
    Error *err = NULL;
    for (ssize_t got; !err && size > 0; size -= got) {
        got = read(fd, block, MIN(sizeof block, (size_t)size));
        if (got < 0)
            return error_errno("read %s", name);
        if (!got) {
            output_progress("warning: %s shrank while it was copied", name);
            return NULL;
        }
        err = write_block(writer, block, (size_t)got);
    }
    return err;
}

static Error *add_entry(Tarball *writer, int parent, const char *leaf, const char *name);

static Error *add_children(Tarball *writer, int fd, const char *name) {
    AUTO(DIR) dir = fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    Error *err = dir ? NULL : error_errno("list %s", name);
    for (struct dirent *child; !err && (child = readdir(dir));) {
        AUTO(char) path = path_join(name, child->d_name);
        if (!text_is(child->d_name, ".") && !text_is(child->d_name, ".."))
            err = add_entry(writer, fd, child->d_name, path) ?: breathe();
    }
    return err;
}

static Error *add_entry(Tarball *writer, int parent, const char *leaf, const char *name) {
    char target[PATH_MAX] = "";
    struct stat found;
    bool is_link = readlinkat(parent, leaf, target, sizeof target - 1) >= 0;
    AUTO_FD fd = openat(parent, leaf, (is_link ? O_PATH : O_RDONLY | O_NONBLOCK) | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &found) < 0) /* gone or replaced since it was listed, or a socket */
        return errno == ENOENT || errno == ELOOP || errno == ENXIO ? NULL : error_errno("read %s", name);
    if (is_link ? !S_ISLNK(found.st_mode) : !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode))
        return NULL;
    AUTO(TarEntry) entry = archive_entry_new();
    archive_entry_copy_stat(entry, &found);
    archive_entry_copy_pathname(entry, name);
    if (is_link)
        archive_entry_copy_symlink(entry, target);
    Error *err = tarball_check(writer, archive_write_header(writer, entry));
    if (err || is_link)
        return err;
    return S_ISDIR(found.st_mode) ? add_children(writer, fd, name)
                                  : add_data(writer, fd, found.st_size, name);
}

Error *tarball_pack(const char *path, const char *name, int fd) {
    AUTO(Tarball) writer = NULL;
    AUTO(char) real = realpath(path, NULL);
    if (!real)
        return error_errno("open %s", path);
    return tarball_create(fd, false, &writer) ?: add_entry(writer, AT_FDCWD, real, name) ?: tarball_check(writer, archive_write_close(writer));
}

Error *tarball_unpack(int fd, const char *name, const char *path) {
    AUTO(Tarball) reader = NULL;
    Error *err = tarball_open(fd, &reader) ?: dir_create(path, 0700);
    AUTO(char) real = realpath(path, NULL); /* as libarchive refuses a link anywhere in a path */
    if (err || !real)
        return err ?: error_errno("open %s", path);
    AUTO(Tarball) disk = tarball_disk_writer();
    for (TarEntry *entry; !err && !(err = tarball_next(reader, &entry)) && entry;) {
        AUTO(TarEntry) moved = NULL;
        err = tarball_move(entry, name, real, &moved);
        if (!err && moved)
            err = tarball_copy(reader, moved, disk, NULL);
    }
    err = err ?: tarball_check(disk, archive_write_close(disk));
    AUTO_FD dir = open(real, O_RDONLY | O_CLOEXEC);
    if (!err && dir >= 0 && syncfs(dir) < 0)
        err = error_errno("write %s", path);
    return err;
}

bool tarball_starts_with(const char *path, const char *name) {
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO(Tarball) in = NULL;
    TarEntry *first = NULL;
    AUTO(Error) err = tarball_open(fd, &in) ?: tarball_next(in, &first);
    return !err && first && text_is(archive_entry_pathname(first), name);
}
