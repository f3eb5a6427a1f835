/* A Task run's files. Runs inside the tool host. */
#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#include "agentd/toolhost/toolhost.h"
#include "lib/base/file.h"
#include "lib/base/zipfile.h"
#include "lib/spec/task.h"

#define RAISE_LIMIT "send less, or raise limits.max_zip_bytes or limits.max_zip_entries"
/* A ZIP of outputs names its run in its comment, so that it can be told from another with the same content.
 */
#define ORIGIN_PREFIX "Outputs of the Task run "

/* What a ZIP's headers may add to the size of its content, for each entry. */
enum { ENTRY_OVERHEAD_BYTES = 2400 };
enum { MAX_LISTED_MATERIALS = 100 };

typedef crypto_generichash_state Digest;

static Error *link_in(const char *folder, const char *name, const char *target) {
    AUTO(char) path = path_join(folder, name);
    return symlink(target, path) < 0 ? error_errno("make %s", path) : NULL;
}

static Error *make(const json_t *params, json_t **result) {
    const char *folder = jstr(params, "folder"), *skills = getenv(SKILLS_VARIABLE);
    AUTO(char) materials = path_join(folder, "materials");
    AUTO(char) listing = skills ? path_join(skills, "TOOLS.md") : NULL;
    Error *err = dir_remove(folder) ?: dir_create(materials, 0777);
    if (err || !skills)
        return err;
    return link_in(folder, "skills", skills) ?: link_in(folder, "TOOLS.md", listing);
}

static Error *remove_folder(const json_t *params, json_t **result) {
    return dir_remove(jstr(params, "folder"));
}

/* Reads `from` into `to` and `digest`, and stops once it is past `most` bytes. `to` may be -1, and `digest`
 * NULL. */
static Error *copy_bytes(int from, int to, Digest *digest, uint64_t most, uint64_t *total) {
    static unsigned char block[256 * KIB];
    for (*total = 0; *total <= most;) {
        ssize_t got = read(from, block, sizeof block);
        if (got <= 0)
            return got ? error_errno("read") : NULL;
        *total += (uint64_t)got;
        if (digest)
            crypto_generichash_update(digest, block, (size_t)got);
        Error *err = to < 0 ? NULL : fd_write_all(to, "the file", block, (size_t)got);
        if (err)
            return err;
    }
    return NULL;
}

/* A ZIP's table of contents is at its end, so it is kept on disk until all of it is there. */
static Error *unpack(const json_t *params, json_t **result) {
    Unpacking how = {(uint64_t)jint(params, "max_bytes") ?: ZIP_DEFAULT_BYTES,
                     (uint64_t)jint(params, "max_entries") ?: ZIP_DEFAULT_ENTRIES, RAISE_LIMIT, false};
    uint64_t most = how.max_bytes + how.max_entries * ENTRY_OVERHEAD_BYTES, size = 0;
    const char *folder = jstr(params, "folder");
    AUTO(char) materials = path_join(folder, "materials");
    how.keeps_existing = rmdir(materials) < 0;
    AUTO_FD zip = -1;
    Error *err = file_scratch(folder, &zip) ?: copy_bytes(STDIN_FILENO, zip, NULL, most, &size);
    if (!err && size > most)
        err = error_remedy(
            error_new(ERR_TOO_LARGE, "it is past the limit of %s", size_text(how.max_bytes).text),
            RAISE_LIMIT);
    err = err ?: zipfile_unpack(zip, materials, how);
    if (err)
        return error_wrap(err, "the material ZIP");
    AUTO(char) comment = zipfile_comment(zip);
    *result = json_pack("{s:o}", "origin", json_text(text_after(comment, ORIGIN_PREFIX)));
    return NULL;
}

/* No part of the path may be a link, which could lead to an earlier run's file. */
static Error *open_output(const char *folder, const char *name, int *out) {
    AUTO(char) real_folder = realpath(folder, NULL);
    AUTO(char) path = path_join(real_folder ?: folder, name);
    AUTO(char) real = realpath(path, NULL);
    struct stat about;
    if (lstat(path, &about) < 0)
        return error_new(ERR_NOT_FOUND, "the output %s does not exist", name);
    if (!S_ISREG(about.st_mode) || !text_is(real, path))
        return error_new(ERR_FAILED, "the output %s is not a regular file in the Task's folder", name);
    *out = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return *out < 0 ? error_errno("read the output %s", name) : NULL;
}

/* Moving or linking an older file into place keeps its time of birth. */
static bool is_made_in(const char *folder, int fd) {
    struct statx file, home;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_NLINK | STATX_BTIME, &file) < 0 ||
        statx(AT_FDCWD, folder, 0, STATX_BTIME, &home) < 0)
        return false;
    if (!(file.stx_mask & home.stx_mask & STATX_BTIME))
        return file.stx_nlink == 1;
    struct statx_timestamp born = file.stx_btime, start = home.stx_btime;
    return born.tv_sec != start.tv_sec ? born.tv_sec > start.tv_sec : born.tv_nsec >= start.tv_nsec;
}

/* Gives its {path, bytes, blake2b}, and copies it to `to` unless that is -1. */
static Error *hash_file(const char *name, int fd, int to, json_t **file) {
    Digest digest;
    unsigned char sum[crypto_generichash_BYTES];
    char hex[2 * sizeof sum + 1];
    uint64_t size;
    if (sodium_init() < 0 || crypto_generichash_init(&digest, NULL, 0, sizeof sum) < 0)
        return error_new(ERR_FAILED, "libsodium did not start");
    Error *err = copy_bytes(fd, to, &digest, UINT64_MAX, &size);
    crypto_generichash_final(&digest, sum, sizeof sum);
    if (!err)
        *file = json_pack("{s:s, s:I, s:s}", "path", name, "bytes", (json_int_t)size, "blake2b",
                          sodium_bin2hex(hex, sizeof hex, sum, sizeof sum));
    return err;
}

static Error *verify(const json_t *params, json_t **result) {
    const char *folder = jstr(params, "folder"), *name = jstr(params, "path");
    AUTO_FD fd = -1;
    Error *err = open_output(folder, name, &fd);
    if (!err && !is_made_in(folder, fd))
        err = error_new(ERR_FAILED, "the output %s was not made by this run", name);
    if (!err && fdatasync(fd) < 0)
        err = error_errno("save the output %s", name);
    return err ?: hash_file(name, fd, STDOUT_FILENO, result);
}

static Error *list_materials(const json_t *params, json_t **result) {
    AUTO(char) materials = path_join(jstr(params, "folder"), "materials");
    AUTO(json_t) all = json_object();
    AUTO(json_t) listed = json_object();
    Error *err = zipfile_gather(materials, "", all, NULL);
    EACH_MEMBER(all, name, path) {
        AUTO_FD fd = -1;
        AUTO(json_t) file = NULL;
        if (jget(jget(params, "hashed"), name))
            err = err ?: open_output(materials, name, &fd) ?: hash_file(name, fd, -1, &file);
        if (file || json_object_size(listed) < MAX_LISTED_MATERIALS)
            jset(listed, name, json_text(jstr_or(file, "blake2b", "")));
    }
    if (!err)
        *result = json_pack("{s:O, s:I}", "files", listed, "unlisted",
                            (json_int_t)(json_object_size(all) - json_object_size(listed)));
    return err;
}

static Error *open_unchanged(const char *folder, const json_t *file, int *fd) {
    const char *name = jstr(file, "path");
    AUTO(json_t) now = NULL;
    Error *err = open_output(folder, name, fd) ?: hash_file(name, *fd, -1, &now);
    if (!err && !json_equal(now, file))
        err = error_new(ERR_CONFLICT, "the output %s has changed since it was verified", name);
    return err;
}

static Error *pack(const char *folder, const json_t *files, int *zip) {
    AUTO(json_t) paths = json_object();
    EACH_ITEM(files, file) {
        AUTO_FD fd = -1;
        Error *err = open_unchanged(folder, file, &fd);
        if (err)
            return err;
        jset(paths, jstr(file, "path"), json_textf("%s/%s", folder, jstr(file, "path")));
    }
    AUTO(char) origin = xformat(ORIGIN_PREFIX "%s", basename(folder));
    return file_scratch(folder, zip) ?: zipfile_pack_commented(paths, false, origin, *zip);
}

static Error *send_files(const json_t *params, json_t **result) {
    const char *folder = jstr(params, "folder");
    const json_t *files = jget(params, "files");
    AUTO_FD fd = -1;
    Error *err = jbool(params, "as_zip") ? pack(folder, files, &fd)
                                         : open_unchanged(folder, json_array_get(files, 0), &fd);
    if (!err && lseek(fd, 0, SEEK_SET) < 0)
        err = error_errno("read the outputs");
    return err ?: copy_bytes(fd, STDOUT_FILENO, NULL, UINT64_MAX, &(uint64_t){0});
}

static const HostMethod make_method = {"tasks.make", make}, remove_method = {"tasks.remove", remove_folder},
                        unpack_method = {"tasks.unpack", unpack}, verify_method = {"tasks.verify", verify},
                        send_method = {"tasks.send", send_files},
                        list_method = {"tasks.list", list_materials};
TABLE_ROW(host_methods, list_method);
TABLE_ROW(host_methods, make_method);
TABLE_ROW(host_methods, remove_method);
TABLE_ROW(host_methods, unpack_method);
TABLE_ROW(host_methods, verify_method);
TABLE_ROW(host_methods, send_method);
