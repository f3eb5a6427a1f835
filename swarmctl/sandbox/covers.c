/* Makes the copies that cover hidden files and folders: see lib/cover/cover.h. */
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/cover/cover.h"
#include "lib/cover/git.h"
#include "lib/cover/git_config.h"
#include "lib/spec/secret_files.h"
#include "swarmctl/home/home.h"
#include "swarmctl/sandbox/parts.h"
#include "swarmctl/sandbox/sandbox.h"
#include "swarmctl/terminal/output.h"

/* A shorter one, such as a local server's "none", could be in any text. */
enum { SHORTEST_KEY = 8 };

char *sandbox_covers_folder(const char *swarm) {
    AUTO(char) home = agentfile_home();
    AUTO(char) real = sandbox_resolve(home);
    return xformat("%s/covers/%s", real, swarm);
}

Error *sandbox_remove_covers(const char *swarm) {
    AUTO(char) folder = sandbox_covers_folder(swarm);
    return dir_remove(folder);
}

char *sandbox_cover_of(const Tools *tools, const Guard *guard) {
    return path_join(tools->covers, guard->copy ?: EMPTY_COVER);
}

/* Tools can leave a link or a `.git` file that leads to a repository outside their folder. Its text is not
 * theirs to see, and without its index they cannot name any. */
static char *top_within(const char *path, const char *folder) {
    AUTO(char) top = git_top_of(path, folder);
    AUTO(char) dir = top ? git_dir_of(top) : NULL;
    AUTO(char) index = dir ? path_join(dir, "index") : NULL;
    AUTO(char) real = index ? realpath(index, NULL) : NULL;
    struct stat found;
    bool is_own = real && path_is_within(real, folder) && stat(real, &found) == 0 && S_ISREG(found.st_mode);
    return is_own ? MOVE(top) : NULL;
}

static void warn_of_keys(const json_t *swarm, const Cover *cover) {
    EACH_MEMBER(jget(swarm, "agents"), name, agent)
        EACH_ITEM(jget(agent, "secrets"), key) {
            size_t length = json_string_length(key);
            if (length < SHORTEST_KEY ||
                !memmem(buf_text(&cover->text), cover->text.length, json_string_value(key), length))
                continue;
            output_progress("warning: git's copy of %s holds one of this swarm's keys, so tools can read it; "
                            "replace the key, and keep the new one out of git",
                            cover->path);
            return;
        }
}

/* Git takes a tracked file that is absent for deleted, and leaves alone one that it may not look for. */
static Error *write_folder(const Cover *cover) {
    Error *err = dir_create(cover->copy, 0555);
    if (!err && chmod(cover->copy, cover->tracked ? 0444 : 0555) < 0)
        err = error_errno("close %s", cover->copy);
    return err;
}

Error *covers_make(const Machine *machine, const json_t *swarm) {
    if (!json_object_size(machine->copies))
        return NULL;
    AUTO_COVERS covers = {0};
    EACH_MEMBER(machine->copies, name, copy) {
        const char *path = jstr(copy, "source");
        char *top = access(path, F_OK) == 0 ? top_within(path, jstr(copy, "folder")) : NULL;
        covers_add(&covers, path, top, path_join(machine->covers, name));
    }
    covers_read_indexes(&covers);
    AUTO(char) empty = path_join(machine->covers, EMPTY_COVER);
    Error *err = dir_create(machine->covers, 0700) ?: cover_write(&(Cover){.copy = empty});
    for (size_t i = 0; !err && i < covers.count; i++) {
        Cover *cover = &covers.items[i];
        if (path_is_git_config(cover->path))
            git_config_read(cover->path, &cover->text);
        bool is_dir = jbool(jget(machine->copies, basename(cover->copy)), "is_dir");
        err = is_dir ? write_folder(cover) : cover_write(cover);
        warn_of_keys(swarm, cover);
    }
    return error_wrap(err, "cover the files that tools must not see");
}
