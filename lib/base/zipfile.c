#include "lib/base/zipfile.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <uninorm.h>
#include <unistr.h>
#include <zip.h>

#include "lib/base/file.h"

enum { MAX_NAME_BYTES = 1024, MAX_DEPTH = 64, CONTENTS_BYTES_PER_ENTRY = 400 };

DEFINE_AUTO(zip_t, zip_discard)
DEFINE_AUTO(zip_file_t, zip_fclose)

Error *zipfile_plain_name(const char *name, char **plain) {
    size_t length = strlen(name), depth = 0;
    if (length > MAX_NAME_BYTES || u8_check((const uint8_t *)name, length))
        return error_new(ERR_INVALID, "a path must be UTF-8, of at most %d bytes", MAX_NAME_BYTES);
    /* macOS stores an accent apart from its letter, and nobody types a name that way. */
    AUTO(char) composed = (char *)u8_normalize(UNINORM_NFC, (const uint8_t *)name, length + 1, NULL, &length);
    bool escapes = *name == '/' || *name == '\\' || (*name && name[1] == ':');
    AUTO_BUF path = {0};
    for (char *rest = composed, *part; (part = strsep(&rest, "/\\"));) {
        escapes = escapes || text_is(part, "..");
        if (*part && !text_is(part, "."))
            buf_printf(&path, "%s%s", depth++ ? "/" : "", part);
    }
    if (escapes)
        return error_new(ERR_INVALID, "the path \"%s\" would escape its folder", name);
    if (depth > MAX_DEPTH)
        return error_new(ERR_INVALID, "a path is past the limit of %d levels", MAX_DEPTH);
    *plain = buf_take(&path);
    return NULL;
}

typedef struct {
    char *name; /* NULL for one that is left out */
    uint64_t size;
    bool is_folder, is_program;
} Entry;

static void entry_clear(Entry *entry) {
    free(entry->name);
}
#define AUTO_ENTRY __attribute__((cleanup(entry_clear))) Entry

static bool is_finder_litter(const char *name) {
    return path_is_within(name, "__MACOSX") || text_is(basename(name), ".DS_Store");
}

static Error *read_entry(zip_t *zip, zip_uint64_t index, Entry *entry) {
    zip_stat_t about;
    zip_uint8_t system;
    zip_uint32_t attributes;
    if (zip_stat_index(zip, index, ZIP_FL_ENC_GUESS, &about) < 0 ||
        zip_file_get_external_attributes(zip, index, 0, &system, &attributes) < 0)
        return error_new(ERR_INVALID, "%s", zip_strerror(zip));
    mode_t mode = system == ZIP_OPSYS_UNIX || system == ZIP_OPSYS_OS_X ? attributes >> 16 : 0;
    if ((mode & S_IFMT) && !S_ISREG(mode) && !S_ISDIR(mode))
        return error_new(ERR_INVALID, "\"%s\" is a link or a device, not a file or folder", about.name);
    if (about.encryption_method != ZIP_EM_NONE)
        return error_new(ERR_INVALID, "\"%s\" is encrypted; make the ZIP without a password", about.name);
    *entry = (Entry){
        .size = about.size,
        .is_folder = S_ISDIR(mode) || text_ends_with(about.name, "/") || text_ends_with(about.name, "\\"),
        .is_program = mode & S_IXUSR,
    };
    Error *err = zipfile_plain_name(about.name, &entry->name);
    if (!err && (!*entry->name || is_finder_litter(entry->name)))
        free(MOVE(entry->name));
    return err;
}

static Error *check_count(uint64_t count, const Unpacking *how) {
    if (count > how->max_entries)
        return error_remedy(error_new(ERR_TOO_LARGE, "its %llu entries are past the limit of %llu",
                                      (unsigned long long)count, (unsigned long long)how->max_entries),
                            "%s", how->remedy);
    return NULL;
}

static Error *check_entries(zip_t *zip, zip_uint64_t count, const Unpacking *how) {
    uint64_t room = how->max_bytes;
    for (zip_uint64_t i = 0; i < count; i++) {
        AUTO_ENTRY entry = {0};
        Error *err = read_entry(zip, i, &entry);
        if (err)
            return err;
        if (entry.size > room)
            return error_remedy(error_new(ERR_TOO_LARGE, "unpacked, it is past the limit of %s",
                                          size_text(how->max_bytes).text),
                                "%s", how->remedy);
        room -= entry.size;
    }
    return NULL;
}

/* Stops at the stated size, which is what the limit was checked against. */
static Error *copy_content(zip_t *zip, zip_uint64_t index, const Entry *entry, int fd) {
    static char block[256 * KIB];
    AUTO(zip_file_t) file = zip_fopen_index(zip, index, 0);
    if (!file)
        return error_new(ERR_INVALID, "\"%s\": %s", entry->name, zip_strerror(zip));
    for (uint64_t left = entry->size;;) {
        zip_int64_t got = zip_fread(file, block, sizeof block);
        if (got < 0 || (uint64_t)got > left || (!got && left))
            return error_new(ERR_INVALID, "\"%s\" is damaged: %s", entry->name,
                             got < 0 ? zip_file_strerror(file) : "it does not have its stated size");
        Error *err = fd_write_all(fd, entry->name, block, (size_t)got);
        if (err || !got)
            return err;
        left -= (uint64_t)got;
    }
}

static Error *unpack_entry(zip_t *zip, zip_uint64_t index, const char *dir, const Unpacking *how) {
    AUTO_ENTRY entry = {0};
    Error *err = read_entry(zip, index, &entry);
    if (err || !entry.name)
        return err;
    AUTO(char) path = path_join(dir, entry.name);
    AUTO(char) folder = entry.is_folder ? xstrdup(path) : path_parent(path);
    if ((err = dir_create(folder, 0777)) || entry.is_folder)
        return err;
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry.is_program ? 0777 : 0666);
    if (fd < 0 && errno == EEXIST)
        return how->keeps_existing ? NULL : error_new(ERR_INVALID, "\"%s\" is there already", entry.name);
    return fd < 0 ? error_errno("write \"%s\"", entry.name) : copy_content(zip, index, &entry, fd);
}

/* libzip's own file source writes beside a path and renames, which a killed process would leave behind; and
 * it cannot be stopped from reading a table of contents of any size into memory. */
typedef struct {
    int fd;
    uint64_t may_read;
    Error *failure;
} Store;

static zip_int64_t serve_store(void *user, void *data, zip_uint64_t length, zip_source_cmd_t command) {
    Store *store = user;
    const zip_source_args_seek_t *seek = data;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        ((zip_stat_t *)data)->size = (zip_uint64_t)lseek(store->fd, 0, SEEK_END);
        ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_READ:
        store->may_read -= MIN(store->may_read, length);
        return store->may_read ? read(store->fd, data, length) : -1;
    case ZIP_SOURCE_WRITE:
        store->failure = store->failure ?: fd_write_all(store->fd, "the ZIP", data, length);
        return store->failure ? -1 : (zip_int64_t)length;
    case ZIP_SOURCE_SEEK:
    case ZIP_SOURCE_SEEK_WRITE:
        return lseek(store->fd, seek->offset, seek->whence) < 0 ? -1 : 0;
    case ZIP_SOURCE_TELL:
    case ZIP_SOURCE_TELL_WRITE:
        return lseek(store->fd, 0, SEEK_CUR);
    case ZIP_SOURCE_ERROR:
        memcpy(data, (int[]){ZIP_ER_READ, EIO}, 2 * sizeof(int));
        return 2 * sizeof(int);
    default:
        return 0;
    }
}

static zip_t *open_store(Store *store, int flags) {
    zip_source_t *source = zip_source_function_create(serve_store, store, NULL);
    zip_t *zip = zip_open_from_source(source, flags, NULL);
    if (!zip)
        zip_source_free(source);
    return zip;
}

/* libzip counts entries only once it has read them all. A ZIP with more than 65,535 says how many in a record
 * that is at a fixed place, unless it has a comment. Gives 0 for any other. */
static uint64_t stated_entries(int fd) {
    enum { RECORD_FROM_END = 98, COUNT_AT = 32 };
    char record[COUNT_AT + sizeof(uint64_t)];
    uint64_t count = 0;
    if (pread(fd, record, sizeof record, lseek(fd, 0, SEEK_END) - RECORD_FROM_END) == sizeof record &&
        memcmp(record, "PK\6\6", 4) == 0)
        memcpy(&count, record + COUNT_AT, sizeof count);
    return le64toh(count);
}

Error *zipfile_unpack(int fd, const char *dir, Unpacking how) {
    Error *err = check_count(stated_entries(fd), &how);
    if (err)
        return err;
    Store store = {fd, MIB + how.max_entries * CONTENTS_BYTES_PER_ENTRY, NULL};
    AUTO(zip_t) zip = open_store(&store, ZIP_RDONLY);
    if (!store.may_read)
        return error_remedy(error_new(ERR_TOO_LARGE,
                                      "its table of contents is past the limit of %llu entries",
                                      (unsigned long long)how.max_entries),
                            "%s", how.remedy);
    if (!zip)
        return error_new(ERR_INVALID, "it is not a ZIP file, or it is cut short or damaged");
    store.may_read = UINT64_MAX;
    zip_uint64_t count = (zip_uint64_t)zip_get_num_entries(zip, 0);
    err = check_count(count, &how) ?: check_entries(zip, count, &how) ?: dir_create(dir, 0777);
    for (zip_uint64_t i = 0; !err && i < count; i++)
        err = unpack_entry(zip, i, dir, &how);
    return err;
}

static bool add_file(zip_t *zip, const char *name, const char *path, bool compress) {
    struct stat about;
    zip_source_t *source = stat(path, &about) == 0 ? zip_source_file(zip, path, 0, 0) : NULL;
    zip_int64_t index = source ? zip_file_add(zip, name, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0) {
        zip_source_free(source);
        return false;
    }
    zip_uint32_t mode = S_IFREG | (about.st_mode & S_IXUSR ? 0755 : 0644);
    return zip_file_set_external_attributes(zip, (zip_uint64_t)index, 0, ZIP_OPSYS_UNIX, mode << 16) == 0 &&
           zip_set_file_compression(zip, (zip_uint64_t)index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) ==
               0;
}

char *zipfile_comment(int fd) {
    Store store = {fd, UINT64_MAX, NULL};
    AUTO(zip_t) zip = open_store(&store, ZIP_RDONLY);
    const char *comment = zip ? zip_get_archive_comment(zip, NULL, 0) : NULL;
    return xstrdup(comment ?: "");
}

Error *zipfile_pack(const json_t *files, bool compress, int fd) {
    return zipfile_pack_commented(files, compress, NULL, fd);
}

Error *zipfile_pack_commented(const json_t *files, bool compress, const char *comment, int fd) {
    static const char empty[22] = "PK\5\6"; /* which libzip will not write */
    if (!json_object_size(files))
        return fd_write_all(fd, "the ZIP", empty, sizeof empty);
    Store store = {.fd = fd};
    AUTO(zip_t) zip = open_store(&store, ZIP_TRUNCATE);
    if (!zip || (comment && zip_set_archive_comment(zip, comment, (zip_uint16_t)strlen(comment)) < 0))
        return error_new(ERR_FAILED, "cannot begin a ZIP");
    EACH_MEMBER(files, name, path)
        if (!add_file(zip, name, json_string_value(path), compress))
            return error_errno("pack %s", json_string_value(path));
    if (zip_close(zip) < 0)
        return store.failure ?: error_new(ERR_FAILED, "pack the files: %s", zip_strerror(zip));
    zip = NULL;
    return NULL;
}

static Error *gather_entry(const char *dir, const char *prefix, const char *name, json_t *files,
                           json_t *others) {
    AUTO(char) path = path_join(dir, name);
    struct stat about;
    if (lstat(path, &about) < 0)
        return error_errno("read %s", path);
    AUTO(char) inner = xformat("%s%s%s", prefix, name, S_ISDIR(about.st_mode) ? "/" : "");
    if (S_ISDIR(about.st_mode))
        return zipfile_gather(path, inner, files, others);
    if (!S_ISREG(about.st_mode) && json_array_append_new(others, json_text(path)) == 0)
        return NULL;
    if (!S_ISREG(about.st_mode))
        return error_remedy(error_new(ERR_INVALID, "%s is a link or a device, not a file or folder", path),
                            "put a copy in its place");
    if (json_object_set_new(files, inner, json_string_nocheck(path)) < 0)
        return error_new(ERR_INVALID, "the name of %s is not UTF-8", path);
    return NULL;
}

Error *zipfile_gather(const char *dir, const char *prefix, json_t *files, json_t *others) {
    struct dirent **entries;
    int count = scandir(dir, &entries, NULL, alphasort);
    if (count < 0)
        return error_errno("read %s", dir);
    Error *err = NULL;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (!err && !text_is(name, ".") && !text_is(name, ".."))
            err = gather_entry(dir, prefix, name, files, others);
        free(entries[i]);
    }
    free(entries);
    return err;
}

Error *zipfile_open(const char *path, int *fd) {
    struct stat about;
    if (stat(path, &about) < 0)
        return error_errno("open %s", path);
    if (S_ISREG(about.st_mode) && about.st_size)
        return (*fd = open(path, O_RDONLY | O_CLOEXEC)) < 0 ? error_errno("open %s", path) : NULL;
    if (!S_ISDIR(about.st_mode))
        return error_new(ERR_INVALID, "%s is neither a ZIP file nor a folder", path);
    AUTO(json_t) files = json_object();
    return zipfile_gather(path, "", files, NULL) ?: file_scratch(NULL, fd) ?: zipfile_pack(files, false, *fd);
}
