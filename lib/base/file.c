#include "lib/base/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/base.h"

Error *fd_read_all(int fd, const char *name, size_t limit, Buf *out) {
    for (size_t start = out->length, step = 4 * KIB;; step = MIN(step * 2, MIB)) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buf_reserve(out, step), step));
        if (got <= 0)
            return got ? error_errno("read %s", name) : NULL;
        buf_resize(out, out->length + (size_t)got);
        if (out->length - start > limit)
            return error_new(ERR_TOO_LARGE, "%s is larger than the limit of %s", name, size_text(limit).text);
    }
}

Error *fd_write_all(int fd, const char *name, const void *data, size_t length) {
    for (size_t at = 0; at < length;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(fd, (const char *)data + at, length - at));
        if (put < 0)
            return error_errno("write %s", name);
        at += (size_t)put;
    }
    return NULL;
}

Error *file_read(const char *path, size_t limit, Buf *out) {
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_errno("open %s", path) : fd_read_all(fd, path, limit, out);
}

Error *file_read_json(const char *path, json_t **out) {
    AUTO_BUF text = {0};
    return file_read(path, 256 * MIB, &text)
               ?: error_wrap(json_parse(text.data, text.length, out), "%s", path);
}

Error *file_write(const char *path, const void *data, size_t length, mode_t mode) {
    AUTO(char) draft = xformat("%s.XXXXXX", path);
    AUTO_FD fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return error_errno("write %s", path);
    Error *err = fd_write_all(fd, path, data, length);
    if (!err && (fchmod(fd, mode) < 0 || fsync(fd) < 0 || rename(draft, path) < 0))
        err = error_errno("write %s", path);
    if (err)
        unlink(draft);
    return err;
}

Error *file_write_json(const char *path, const json_t *value, mode_t mode) {
    AUTO(char) text = json_pretty(value);
    return file_write(path, text, strlen(text), mode);
}

Error *file_scratch(const char *dir, int *fd) {
    dir = dir ?: getenv("TMPDIR") ?: "/var/tmp"; /* /tmp is often held in memory */
    AUTO(char) path = path_join(dir, ".scratch-XXXXXX");
    int made = mkostemp(path, O_CLOEXEC);
    if (made < 0)
        return error_errno("make a file in %s", dir);
    unlink(path);
    *fd = made;
    return NULL;
}

Error *dir_create(const char *path, mode_t mode) {
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return NULL;
    if (errno == ENOENT && *path) {
        AUTO(char) parent = path_parent(path);
        Error *err = text_is(parent, path) ? NULL : dir_create(parent, mode);
        if (err || mkdir(path, mode) == 0 || errno == EEXIST)
            return err;
    }
    return error_errno("create %s", path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

Error *dir_remove(const char *path) {
    if (nftw(path, remove_entry, 32, FTW_DEPTH | FTW_PHYS) < 0 && errno != ENOENT)
        return error_errno("remove %s", path);
    return NULL;
}

char *path_join(const char *base, const char *path) {
    if (path[0] == '/')
        return xstrdup(path);
    return xformat("%s%s%s", base, text_ends_with(base, "/") ? "" : "/", path);
}

char *path_parent(const char *path) {
    AUTO(char) copy = xstrdup(path);
    return xstrdup(dirname(copy));
}

char *path_expand_home(const char *path) {
    const char *home = getenv("HOME");
    bool at_home = home && (text_is(path, "~") || text_after(path, "~/"));
    return at_home ? xformat("%s%s", home, path + 1) : xstrdup(path);
}

bool path_is_within(const char *path, const char *dir) {
    const char *rest = text_after(path, dir);
    return rest && (!*rest || *rest == '/' || text_ends_with(dir, "/"));
}
