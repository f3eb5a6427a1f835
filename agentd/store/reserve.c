/* The space lies beyond the end of an empty file, so it costs no write, and a backup does not copy it. */
#include "agentd/store/reserve.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "lib/base/base.h"
#include "lib/base/file.h"

#define RESERVE_FILE "reserve"

/* For the main file to take in a full write-ahead log, and for the log to take a few batches. */
enum { RESERVE_BYTES = 8 << 20 };

void reserve_take(const char *dir) {
    struct statvfs disk;
    if (statvfs(dir, &disk) < 0 || disk.f_bavail * disk.f_frsize < 2UL * RESERVE_BYTES)
        return;
    AUTO(char) path = path_join(dir, RESERVE_FILE);
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd >= 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_BYTES) < 0)
        unlink(path);
}

bool reserve_release(const char *dir) {
    AUTO(char) path = path_join(dir, RESERVE_FILE);
    return unlink(path) == 0;
}
