#include "swarmctl/archive/tar.h"

#include <archive.h>
#include <archive_entry.h>

typedef struct archive_entry Entry;
DEFINE_AUTO(Entry, archive_entry_free)

static la_ssize_t written(Tar *tar, void *out, const void *data, size_t length) {
    buf_add(out, data, length);
    return (la_ssize_t)length;
}

Tar *tar_begin(Buf *out) {
    Tar *tar = archive_write_new();
    archive_write_set_format_gnutar(tar);
    archive_write_set_bytes_per_block(tar, 0);
    archive_write_open(tar, out, NULL, written, NULL);
    return tar;
}

static Entry *entry_new(const char *path, mode_t mode, const char *owner) {
    Entry *entry = archive_entry_new();
    char *colon;
    archive_entry_set_pathname(entry, path);
    archive_entry_set_mode(entry, mode);
    archive_entry_set_uid(entry, strtol(owner, &colon, 10));
    archive_entry_set_gid(entry, strtol(colon + 1, NULL, 10));
    return entry;
}

void tar_add_folder(Tar *tar, const char *path, mode_t mode, const char *owner) {
    AUTO(Entry) entry = entry_new(path, AE_IFDIR | mode, owner);
    archive_write_header(tar, entry);
}

void tar_add_file(Tar *tar, const char *path, mode_t mode, const char *owner, const Buf *content) {
    AUTO(Entry) entry = entry_new(path, AE_IFREG | mode, owner);
    archive_entry_set_size(entry, (la_int64_t)content->length);
    archive_write_header(tar, entry);
    archive_write_data(tar, buf_text(content), content->length);
}

void tar_add_link(Tar *tar, const char *path, const char *target) {
    AUTO(Entry) entry = entry_new(path, AE_IFLNK | 0777, "0:0");
    archive_entry_set_symlink(entry, target);
    archive_write_header(tar, entry);
}

void tar_end(Tar *tar) {
    archive_write_free(tar);
}

void tar_add_parents(Tar *tar, const char *path, json_t *added) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO(char) folder = xstrndup(path + 1, (size_t)(slash - path - 1));
        if (!jget(added, folder))
            tar_add_folder(tar, folder, 0755, "0:0");
        json_object_set_new(added, folder, json_true());
    }
}
