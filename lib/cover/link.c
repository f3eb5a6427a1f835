#include "lib/cover/link.h"

#include <fcntl.h>
#include <sys/stat.h>

bool cover_link_set(int folder, size_t index, const char *path) {
    AUTO(char) name = xformat("%zu", index);
    AUTO(char) unused = xformat(COVER_LINKS_DIR "/unused-%zu", index);
    const char *wanted = path ?: unused;
    char current[PATH_MAX] = "";
    if (readlinkat(folder, name, current, sizeof current - 1) > 0 && text_is(current, wanted))
        return false;
    unlinkat(folder, "draft", 0);
    return symlinkat(wanted, folder, "draft") == 0 && renameat(folder, "draft", folder, name) == 0;
}

bool cover_fits(const char *path, bool is_dir) {
    struct stat found;
    return lstat(path, &found) == 0 && !S_ISLNK(found.st_mode) && S_ISDIR(found.st_mode) == is_dir;
}
