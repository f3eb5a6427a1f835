/* Invariants of the sandbox:
 *
 * - Besides /proc, /dev, /tmp and agentd itself, it shows only the mounts that swarmctl planned. They are
 *   made in the order given, so that a later one covers an earlier one, and the root is then made
 *   read-only.
 * - A source is mounted only if no link lies on its path, since a tool may have planted one since the plan.
 * - Masks are decided again at each start. So a new env file is hidden too, and a deleted one stays gone.
 * - The tool host inherits no variable, and no descriptor above CONTROL_FD.
 */
#include "agentd/toolhost/confine.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agentd/toolhost/config.h"
#include "agentd/toolhost/server.h"
#include "lib/base/file.h"
#include "lib/cover/cover.h"

#define SANDBOXED_AGENTD "/run/agentd"

/* Without user namespaces of its own, a tool cannot get out from under the mounts. The capability is the tool
 * host's alone: see remount.h. */
#define BUBBLEWRAP_OPTIONS                                                                                   \
    "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--cap-add",                 \
        "CAP_SYS_ADMIN", "--new-session", "--die-with-parent", "--as-pid-1", "--proc", "/proc", "--dev",     \
        "/dev", "--perms", "1777", "--tmpfs", "/tmp"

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

static void add_cover(Command *command, const SandboxMount *mount, const char *covers) {
    AUTO(char) cover = path_join(covers, mount->cover);
    AUTO(char) copy = path_join(COVER_COPIES_DIR, mount->cover);
    ADD(command, "--ro-bind", cover, mount->target);
    if (mount->refreshes)
        ADD(command, "--bind", cover, copy);
}

static Error *add_mount(Command *command, const SandboxMount *mount, const Bubblewrap *bubblewrap) {
    const char *source = mount->source, *target = mount->target;
    AUTO(char) real = realpath(source, NULL);
    struct stat found;
    if (!text_is(real, source) || stat(source, &found) < 0)
        return mount->optional || mount->mask
                   ? NULL
                   : error_remedy(error_new(ERR_NOT_FOUND, "%s is gone, or has become a link", source),
                                  "run swarmctl up again");
    if (S_ISDIR(found.st_mode) && mount->only_file)
        return NULL;
    if (!mount->mask)
        ADD(command, mount->read_only ? "--ro-bind" : "--bind", source, target);
    else if (mount->cover)
        add_cover(command, mount, bubblewrap->covers);
    else if (S_ISDIR(found.st_mode))
        ADD(command, "--tmpfs", target, "--remount-ro", target);
    else
        ADD(command, "--ro-bind", bubblewrap->empty_file, target);
    return NULL;
}

static Error *add_bubblewrap(Command *command, const Bubblewrap *bubblewrap) {
    /* By now, a rebuild or an upgrade may have replaced the file that this process was started from. */
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return error_errno("find agentd");
    if (text_ends_with(self, " (deleted)"))
        *strrchr(self, ' ') = '\0';
    ADD(command, bubblewrap->program, BUBBLEWRAP_OPTIONS);
    if (!toolhost_config()->is_fenced)
        ADD(command, "--share-net");
    for (size_t i = 0; i < bubblewrap->mount_count; i++) {
        Error *err = add_mount(command, &bubblewrap->mounts[i], bubblewrap);
        if (err)
            return err;
    }
    ADD(command, "--ro-bind", self, SANDBOXED_AGENTD, "--remount-ro", "/", "--chdir", "/", SANDBOXED_AGENTD);
    return NULL;
}

static Error *build(Command *command) {
    const Bubblewrap *bubblewrap = toolhost_config()->bubblewrap;
    Error *err = bubblewrap ? add_bubblewrap(command, bubblewrap) : NULL;
    if (!bubblewrap)
        ADD(command, "/proc/self/exe");
    AUTO(char) text = toolhost_inner_argument();
    ADD(command, "tool-host", text);
    return err;
}

Error *confine_exec(void) {
    __attribute__((cleanup(command_clear))) Command command = {0};
    Error *err = build(&command);
    if (err)
        return err;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    close_range(CONTROL_FD + 1, ~0U, 0);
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
