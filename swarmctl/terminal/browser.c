#include "swarmctl/terminal/browser.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

bool browser_is_present(void) {
    return getenv("BROWSER") || (isatty(STDOUT_FILENO) && (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY")));
}

/* In its own session, so that the browser outlives the terminal. */
Error *browser_open(const char *address) {
    const char *program = getenv("BROWSER") ?: "xdg-open";
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawnp(NULL, program, &files, &attributes,
                               (char *[]){(char *)program, (char *)address, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure ? error_new(ERR_FAILED, "%s: %s", program, strerror(failure)) : NULL;
}
