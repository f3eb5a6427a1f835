#include "agentd/store/journal_files.h"

#include <fcntl.h>
#include <stdio.h>

#include "agentd/store/database.h"
#include "lib/base/file.h"
#include "lib/spec/journal.h"

/* The first becomes the second once the journal has its tables; a crash before that may leave it empty. */
#define CREATING "creating"
#define CREATED "created"

static bool exists(int folder, const char *name) {
    return faccessat(folder, name, F_OK, 0) == 0;
}

static bool touch(int folder, const char *name) {
    AUTO_FD fd = openat(folder, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd >= 0;
}

Error *journal_files_open(const char *dir, bool *is_new) {
    AUTO(char) path = path_join(dir, JOURNAL_FILE);
    Error *err = dir_create(dir, 0700);
    AUTO_FD folder = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (err || folder < 0)
        return err ?: error_errno("open %s", dir);
    bool had_one =
        exists(folder, CREATED) || exists(folder, JOURNAL_FILE) || exists(folder, JOURNAL_FILE "-wal");
    *is_new = !had_one || exists(folder, CREATING);
    if (*is_new && !touch(folder, CREATING))
        return error_errno("write in %s", dir);
    err = database_open(path, *is_new);
    /* If the disk is too full for this, a later start does it. */
    if (!err && renameat(folder, CREATING, folder, CREATED) < 0)
        touch(folder, CREATED);
    return err;
}

Error *journal_files_set_aside(const char *dir) {
    AUTO_FD folder = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    static const char *const moves[][2] = {{JOURNAL_FILE, JOURNAL_SET_ASIDE},
                                           {JOURNAL_FILE "-wal", JOURNAL_SET_ASIDE "-wal"}};
    for (size_t i = 0; i < COUNT(moves); i++)
        if (renameat(folder, moves[i][0], folder, moves[i][1]) < 0 && errno != ENOENT)
            return error_errno("rename %s", moves[i][0]);
    touch(folder, JOURNAL_SET_ASIDE); /* even for a missing one, as it tells a restore of the loss */
    return unlinkat(folder, CREATED, 0) < 0 && errno != ENOENT ? error_errno("write in %s", dir) : NULL;
}
