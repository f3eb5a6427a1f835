#include "agentd/toolhost/guards.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/cover/link.h"

static int events = -1, links = -1;
static Watch watch;
static Callback *on_change;

static void folder_changed(uint32_t ready, void *user) {
    char ignored[4096];
    if (read(events, ignored, sizeof ignored) > 0)
        on_change(NULL);
}

void guards_watch(const json_t *guards, Callback *changed) {
    if (!json_array_size(guards))
        return;
    events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (events < 0) {
        log_warn(NULL, "protected files are checked only at each tool call: inotify: %s", strerror(errno));
        return;
    }
    EACH_ITEM(guards, guard) {
        AUTO(char) folder = path_parent(jstr(guard, "path"));
        inotify_add_watch(events, folder, IN_CREATE | IN_DELETE | IN_MOVE);
    }
    on_change = changed;
    watch_set(&watch, events, EPOLLIN, folder_changed, NULL);
}

Error *guards_open_links(const char *folder) {
    setfsuid(getuid());
    links = open(folder, O_PATH | O_CLOEXEC);
    Error *err = links < 0 ? error_errno("open %s", folder) : NULL;
    setfsuid(geteuid());
    return err;
}

bool guards_set_links(const json_t *guards, bool stopping) {
    bool added = false;
    EACH_ITEM(links < 0 ? NULL : guards, guard) {
        if (!jbool(guard, "covered") || !jbool(guard, "remounts"))
            continue;
        const char *path = jstr(guard, "path");
        bool covers = !stopping && cover_fits(path, jbool(guard, "is_dir"));
        added |= cover_link_set(links, guard_index, covers ? path : NULL) && covers;
    }
    return added;
}

static bool holds(const json_t *guard) {
    const char *path = jstr(guard, "path");
    if (jbool(guard, "forbidden")) {
        AUTO(Error) stuck = dir_remove(path);
        return !stuck || access(path, F_OK) < 0;
    }
    struct statx found;
    if (statx(AT_FDCWD, path, 0, STATX_TYPE, &found) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    /* A virtual environment is often called .env; swarmctl reads no keys from a folder. */
    return (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) ||
           (jbool(guard, "only_file") && S_ISDIR(found.stx_mode));
}

const json_t *guards_check(const json_t *guards) {
    const json_t *broken = NULL;
    EACH_ITEM(guards, guard)
        if (!holds(guard))
            broken = guard;
    return broken;
}
