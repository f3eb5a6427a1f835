#include "swarmctl/home/programs.h"

#include "lib/base/file.h"

Error *programs_find_agentd(char **path) {
    static const char *const places[] = {"agentd", "../libexec/swarmctl/agentd", "../sbin/agentd"};
    char self[PATH_MAX] = ""; /* not realpath(), which fails once an upgrade has replaced the file */
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return error_errno("find swarmctl's own folder");
    AUTO(char) dir = path_parent(self);
    for (size_t i = 0; i < COUNT(places); i++) {
        AUTO(char) place = path_join(dir, places[i]);
        if (access(place, X_OK) == 0) {
            *path = MOVE(place);
            return NULL;
        }
    }
    return error_remedy(error_new(ERR_NOT_FOUND, "there is no agentd beside swarmctl, in %s", dir),
                        "keep the two programs in one folder");
}
