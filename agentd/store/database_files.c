#include "agentd/store/database_files.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/file.h"

static bool exists(int folder, const char *name) {
    return faccessat(folder, name, F_OK, 0) == 0;
}

static bool touch(int folder, const char *name) {
    AUTO_FD fd = openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0;
}

Error *database_files_open(const Schema *schema, const char *dir, bool *is_new, Database **out) {
    AUTO(char) path = path_join(dir, schema->file);
    AUTO(char) log = xformat("%s-wal", schema->file);
    Error *err = dir_create(dir, 0700);
    AUTO_FD folder = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (err || folder < 0)
        return err ?: error_errno("open %s", dir);
    bool had_one =
        exists(folder, schema->created_marker) || exists(folder, schema->file) || exists(folder, log);
    *is_new = !had_one || exists(folder, schema->creating_marker);
    if (*is_new && !touch(folder, schema->creating_marker))
        return error_errno("write in %s", dir);
    err = database_open(schema, path, *is_new, out);
    /* If the disk is too full for this, a later start does it. */
    if (!err && renameat(folder, schema->creating_marker, folder, schema->created_marker) < 0)
        touch(folder, schema->created_marker);
    return err;
}

Error *database_files_set_aside(const Schema *schema, const char *dir) {
    AUTO(char) log = xformat("%s-wal", schema->file);
    AUTO(char) log_set_aside = xformat("%s-wal", schema->set_aside_file);
    AUTO_FD folder = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *const moves[][2] = {{schema->file, schema->set_aside_file}, {log, log_set_aside}};
    for (size_t i = 0; i < COUNT(moves); i++)
        if (renameat(folder, moves[i][0], folder, moves[i][1]) < 0 && errno != ENOENT)
            return error_errno("rename %s", moves[i][0]);
    touch(folder, schema->set_aside_file); /* even for a missing one, as it tells a restore of the loss */
    return unlinkat(folder, schema->created_marker, 0) < 0 && errno != ENOENT
               ? error_errno("write in %s", dir)
               : NULL;
}
