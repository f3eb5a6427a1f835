#include "swarmctl/runtime/docker/covers.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/cover/cover.h"
#include "lib/cover/link.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/sandbox/sandbox.h"

static bool is_mounted_cover(const Guard *guard) {
    return guard->hides && guard->remounts;
}

static size_t depth_of(const char *path) {
    size_t depth = 0;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

/* The engine mounts shallow paths first, so the links must lie deeper than any path that they lead to. */
void covers_plan_links(Tools *tools) {
    if (!tools)
        return;
    size_t deepest = 0;
    EACH_OF(tools->guards, guard)
        if (is_mounted_cover(guard))
            deepest = MAX(deepest, depth_of(guard->path));
    AUTO_BUF path = {0};
    buf_puts(&path, COVER_LINKS_DIR "/_");
    while (depth_of(path.data) < deepest)
        buf_puts(&path, "/_");
    if (deepest)
        tools->links = buf_take(&path);
}

static Error *mount_links(json_t *container, const char *name, const Tools *tools, int *links) {
    AUTO(char) folder = xformat("%s/links/%s", tools->covers, name);
    Error *err = dir_create(folder, 0700);
    if (!err && (*links = open(folder, O_PATH | O_CLOEXEC)) < 0)
        err = error_errno("open %s", folder);
    container_add_bind(container, folder, tools->links, false);
    return err;
}

Error *covers_mount(json_t *container, const char *name, const Tools *tools) {
    AUTO_FD links = -1;
    Error *err = tools->links ? mount_links(container, name, tools, &links) : NULL;
    if (err)
        return err;
    EACH_OF(tools->guards, guard) {
        size_t index = (size_t)(guard - tools->guards.items);
        if (!is_mounted_cover(guard))
            continue;
        AUTO(char) cover = sandbox_cover_of(tools, guard);
        AUTO(char) link = links >= 0 ? xformat("%s/%zu", tools->links, index) : NULL;
        if (link) /* if that fails, the tool host finds the file open, and runs nothing */
            cover_link_set(links, index, guard->path);
        container_add_bind(container, cover, link ?: guard->path, true);
        AUTO(char) copy = path_join(COVER_COPIES_DIR, basename(cover));
        if (guard->refreshes)
            container_add_bind(container, cover, copy, false);
    }
    return NULL;
}
