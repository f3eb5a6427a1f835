#include "agentd/toolhost/protected_paths.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "agentd/toolhost/remount.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/cover/git_config.h"
#include "lib/cover/link.h"

static int events = -1, links = -1;
static Watch watch;
static Callback *on_change;

static void folder_changed(uint32_t ready, void *user) {
    char ignored[4096];
    if (read(events, ignored, sizeof ignored) > 0)
        on_change(NULL);
}

void protected_paths_watch(Callback *changed) {
    if (!toolhost_config()->protected_count)
        return;
    events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (events < 0) {
        log_warn(NULL, "protected files are checked only at each tool call: inotify: %s", strerror(errno));
        return;
    }
    EACH_PROTECTED_PATH(entry) {
        AUTO(char) folder = path_parent(entry->path);
        inotify_add_watch(events, folder, IN_CREATE | IN_DELETE | IN_MOVE);
    }
    on_change = changed;
    watch_set(&watch, events, EPOLLIN, folder_changed, NULL);
}

Error *protected_paths_open_links(const char *folder) {
    setfsuid(getuid());
    links = open(folder, O_PATH | O_CLOEXEC);
    Error *err = links < 0 ? error_errno("open %s", folder) : NULL;
    setfsuid(geteuid());
    return err;
}

bool protected_paths_set_links(bool stopping) {
    if (links < 0)
        return false;
    bool added = false;
    EACH_PROTECTED_PATH(entry) {
        if (!entry->covered || !entry->remounts)
            continue;
        const char *path = entry->path;
        bool covers = !stopping && cover_fits(path, entry->is_dir);
        size_t index = (size_t)(entry - toolhost_config()->protected_paths);
        added |= cover_link_set(links, index, covers ? path : NULL) && covers;
    }
    return added;
}

static bool is_protected(const ProtectedPath *entry) {
    const char *path = entry->path;
    if (entry->forbidden) {
        AUTO(Error) stuck = dir_remove(path);
        return !stuck || access(path, F_OK) < 0;
    }
    struct statx found;
    if (statx(AT_FDCWD, path, 0, STATX_TYPE, &found) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    if (!entry->covered && git_config_has_secret(path))
        return false;
    /* A virtual environment is often called .env; swarmctl reads no keys from a folder. */
    if ((found.stx_attributes & STATX_ATTR_MOUNT_ROOT) || (entry->only_file && S_ISDIR(found.stx_mode)))
        return true;
    return !entry->covered && toolhost_config()->is_confined && remount_read_only(path);
}

const ProtectedPath *protected_paths_check(void) {
    const ProtectedPath *broken = NULL;
    EACH_PROTECTED_PATH(entry)
        if (!is_protected(entry))
            broken = entry;
    return broken;
}
