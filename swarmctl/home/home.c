#include "swarmctl/home/home.h"

#include <pwd.h>

#include "lib/base/file.h"

char *agentfile_home(void) {
    const char *chosen = getenv("AGENTFILE_HOME"), *home = getenv("HOME");
    if (!text_is_blank(chosen)) {
        AUTO(char) here = getcwd(NULL, 0);
        return path_join(here ?: "/", chosen);
    }
    const struct passwd *user = text_is_blank(home) ? getpwuid(getuid()) : NULL;
    return path_join(user ? user->pw_dir : home ?: "/", ".agentfile");
}

char *home_files_folder(const char *swarm) {
    AUTO(char) home = agentfile_home();
    AUTO(char) real = realpath(home, NULL);
    return xformat("%s/files%s%s", real ?: home, swarm ? "/" : "", swarm ?: "");
}

Error *home_file_path(const char *swarm, const char *name, char **path) {
    AUTO(char) home = agentfile_home();
    Error *err = dir_create(home, 0700);
    AUTO(char) folder = home_files_folder(swarm);
    if (!(err = err ?: dir_create(folder, 0700)))
        *path = path_join(folder, name);
    return err;
}

bool home_holds_file(const char *path) {
    AUTO(char) folder = home_files_folder(NULL);
    return path_is_within(path, folder);
}
