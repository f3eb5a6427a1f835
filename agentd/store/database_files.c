#include "agentd/store/database_files.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/file.h"

bool marker_exists(const char *dir, const char *name) {
    AUTO(char) path = path_join(dir, name);
    return access(path, F_OK) == 0;
}

Error *marker_create(const char *dir, const char *name) {
    AUTO(char) path = path_join(dir, name);
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 ? error_errno("write in %s", dir) : NULL;
}

/* Leaves errno set if it fails. */
static bool rename_in(const char *dir, const char *from, const char *to, const char *suffix) {
    AUTO(char) old_path = xformat("%s/%s%s", dir, from, suffix);
    AUTO(char) new_path = xformat("%s/%s%s", dir, to, suffix);
    return rename(old_path, new_path) == 0;
}

bool database_files_exist(const Schema *schema, const char *dir) {
    AUTO(char) log = xformat("%s-wal", schema->file);
    bool has_trace = marker_exists(dir, schema->created_marker) || marker_exists(dir, schema->file) ||
                     marker_exists(dir, log);
    return has_trace && !marker_exists(dir, schema->creating_marker);
}

Error *database_files_open(const Schema *schema, const char *dir, bool *is_new, Database **out) {
    AUTO(char) path = path_join(dir, schema->file);
    Error *err = dir_create(dir, 0700);
    *is_new = !database_files_exist(schema, dir);
    if (!err && *is_new)
        err = marker_create(dir, schema->creating_marker);
    err = err ?: database_open(schema, path, *is_new, out);
    /* If the disk is too full for this, a later start does it. */
    if (!err && !rename_in(dir, schema->creating_marker, schema->created_marker, ""))
        error_free(marker_create(dir, schema->created_marker));
    return err;
}

Error *database_files_set_aside(const Schema *schema, const char *dir) {
    static const char *const suffixes[] = {"", "-wal"};
    for (size_t i = 0; i < COUNT(suffixes); i++)
        if (!rename_in(dir, schema->file, schema->set_aside_file, suffixes[i]) && errno != ENOENT)
            return error_errno("rename %s%s", schema->file, suffixes[i]);
    /* Even for a missing file, as this tells a restore of the loss. */
    error_free(marker_create(dir, schema->set_aside_file));
    AUTO(char) created = path_join(dir, schema->created_marker);
    return unlink(created) < 0 && errno != ENOENT ? error_errno("write in %s", dir) : NULL;
}
