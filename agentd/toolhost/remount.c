#include "agentd/toolhost/remount.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/base.h"

void remount_prepare(void) {
    unshare(CLONE_NEWNS);
}

/* By descriptor throughout, since tools are running, and may swap the file for a link meanwhile. */
bool remount_read_only(const char *path) {
    AUTO_FD file = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat found;
    if (fstat(file, &found) < 0 || !S_ISREG(found.st_mode))
        return false;
    AUTO_FD copy = (int)syscall(SYS_open_tree, file, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    return copy >= 0 && syscall(SYS_mount_setattr, copy, "", AT_EMPTY_PATH, &change, sizeof change) == 0 &&
           syscall(SYS_move_mount, copy, "", file, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) ==
               0;
}
