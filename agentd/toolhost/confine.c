#include "agentd/toolhost/confine.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agentd/toolhost/server.h"
#include "lib/base/file.h"
#include "lib/cover/cover.h"

#define SANDBOXED_AGENTD "/run/agentd"

/* Without user namespaces of its own, a tool cannot get out from under the mounts. */
#define BUBBLEWRAP_OPTIONS                                                                                   \
    "--unshare-all", "--share-net", "--unshare-user", "--disable-userns", "--cap-drop", "ALL",               \
        "--new-session", "--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev", "/dev", "--perms",   \
        "1777", "--tmpfs", "/tmp"

typedef struct {
    char **words;
    size_t count;
} Command;

static void command_clear(Command *command) {
    while (command->count)
        free(command->words[--command->count]);
    free(command->words);
}

static void add_words(Command *command, const char *const *words) {
    for (; *words; words++) {
        command->words = xrealloc(command->words, (command->count + 2) * sizeof *command->words);
        command->words[command->count++] = xstrdup(*words);
        command->words[command->count] = NULL;
    }
}
#define ADD(command, ...) add_words(command, (const char *const[]){__VA_ARGS__, NULL})

static void add_cover(Command *command, const json_t *mount, const char *covers) {
    AUTO(char) cover = path_join(covers, jstr(mount, "cover"));
    AUTO(char) copy = path_join(COVER_COPIES_DIR, jstr(mount, "cover"));
    ADD(command, "--ro-bind", cover, jstr(mount, "target"));
    if (jbool(mount, "refreshes"))
        ADD(command, "--bind", cover, copy);
}

static Error *add_mount(Command *command, const json_t *mount, const json_t *bubblewrap) {
    const char *source = jstr(mount, "source"), *target = jstr(mount, "target");
    /* Sources were planned without links, so one that has a link now may lead anywhere. */
    AUTO(char) real = realpath(source, NULL);
    struct stat found;
    if (!text_is(real, source) || stat(source, &found) < 0)
        return jbool(mount, "optional") || jbool(mount, "mask")
                   ? NULL
                   : error_remedy(error_new(ERR_NOT_FOUND, "%s is gone, or has become a link", source),
                                  "run swarmctl up again");
    if (S_ISDIR(found.st_mode) && jbool(mount, "only_file"))
        return NULL;
    if (!jbool(mount, "mask"))
        ADD(command, jbool(mount, "read_only") ? "--ro-bind" : "--bind", source, target);
    else if (jget(mount, "cover"))
        add_cover(command, mount, jstr(bubblewrap, "covers"));
    else if (S_ISDIR(found.st_mode))
        ADD(command, "--tmpfs", target, "--remount-ro", target);
    else
        ADD(command, "--ro-bind", jstr(bubblewrap, "empty_file"), target);
    return NULL;
}

static Error *add_bubblewrap(Command *command, const json_t *bubblewrap) {
    /* By now, a rebuild or an upgrade may have replaced the file that this process was started from. */
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return error_errno("find agentd");
    if (text_ends_with(self, " (deleted)"))
        *strrchr(self, ' ') = '\0';
    ADD(command, jstr(bubblewrap, "program"), BUBBLEWRAP_OPTIONS);
    EACH_ITEM(jget(bubblewrap, "mounts"), mount) {
        Error *err = add_mount(command, mount, bubblewrap);
        if (err)
            return err;
    }
    ADD(command, "--ro-bind", self, SANDBOXED_AGENTD, "--remount-ro", "/", "--chdir", "/", SANDBOXED_AGENTD);
    return NULL;
}

static Error *build(const json_t *config, Command *command) {
    const json_t *bubblewrap = jget(config, "bubblewrap");
    Error *err = bubblewrap ? add_bubblewrap(command, bubblewrap) : NULL;
    if (!bubblewrap)
        ADD(command, "/proc/self/exe");
    AUTO(json_t) inner = json_copy((json_t *)config);
    json_object_del(inner, "bubblewrap");
    json_object_set_new(inner, "confined", json_boolean(bubblewrap));
    AUTO(char) text = json_compact(inner);
    ADD(command, "tool-host", text);
    return err;
}

Error *confine_spawn(const json_t *config, int door, pid_t *pid) {
    __attribute__((cleanup(command_clear))) Command command = {0};
    Error *err = build(config, &command);
    if (err)
        return err;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, door, DOOR_FD);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, DOOR_FD + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes); /* with an empty signal mask */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    errno = posix_spawn(pid, command.words[0], &files, &attributes, command.words, (char *[]){NULL});
    err = errno ? error_errno("start %s", command.words[0]) : NULL;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return err;
}

Error *confine_exec(const json_t *config) {
    __attribute__((cleanup(command_clear))) Command command = {0};
    Error *err = build(config, &command);
    if (err)
        return err;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close_range(DOOR_FD + 1, ~0U, 0);
    execve(command.words[0], command.words, (char *[]){NULL});
    return error_errno("start %s", command.words[0]);
}

void confine_abstract_sockets(void) {
    /* Landlock's ruleset, which the headers of older systems lack. */
    struct {
        uint64_t files, network, scoped;
    } rules = {.scoped = 1};
    AUTO_FD ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0);
    if (ruleset >= 0)
        syscall(SYS_landlock_restrict_self, ruleset, 0);
}
