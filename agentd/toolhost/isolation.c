/* Invariants:
 *
 * - The state is the process's, not an agent's: the tool host must be started before any spec is read, and
 *   while the daemon can still change its user.
 * - The daemon never goes on without the tool host that it was meant to have. It starts another where that
 *   is possible, and otherwise exits so that its runtime restarts it.
 * - Tools and the daemon never share a uid, where the daemon is given one.
 */
#include "agentd/toolhost/isolation.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "agentd/toolhost/config.h"
#include "agentd/toolhost/confine.h"
#include "agentd/toolhost/server.h"
#include "agentd/toolhost/user.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum { STOP_LIMIT_MS = 400 };

static struct {
    int control;
    pid_t pid;
    bool ready;
    Watch watch;
    Op *stopping;
} host = {.control = -1};

int isolation_control_socket(void) {
    return host.control;
}

/* In a container, where this process has read no spec yet, and so has nothing to hide. */
static Error *fork_host(const User *user, int control) {
    host.pid = fork();
    if (host.pid)
        return host.pid < 0 ? error_errno("fork") : NULL;
    Error *err = dup2(control, CONTROL_FD) < 0 ? error_errno("dup2") : NULL;
    if (!err && user)
        err = user_become_supervisor_of(*user);
    if (err)
        _exit(error_report("tool host", err));
    server_run();
}

static Error *launch_host(const User *user) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno("socketpair");
    AUTO_FD far_end = ends[1];
    host.control = ends[0];
    host.ready = false;
    return toolhost_config()->is_local ? confine_spawn(far_end, &host.pid) : fork_host(user, far_end);
}

static void forget_host(void) {
    watch_clear(&host.watch);
    fd_close(&host.control);
    if (host.pid > 0 && kill(host.pid, SIGKILL) == 0)
        waitpid(host.pid, NULL, 0);
    host.pid = 0;
}

static void control_socket_ready(uint32_t events, void *user);

/* In a container, only a new start can mount the masks again or become the tool user. The journal makes
 * leaving at once as safe as any crash. */
static void replace_host(void) {
    bool replaceable = host.ready && toolhost_config()->is_local;
    forget_host();
    Error *err = replaceable ? launch_host(NULL) : error_new(ERR_UNAVAILABLE, "the tool host has stopped");
    if (err) {
        log_warn(NULL, "%s; restarting the agent", err->message);
        _exit(EX_TEMPFAIL);
    }
    log_warn(NULL, "the tool host has stopped; starting another");
    watch_set(&host.watch, host.control, EPOLLIN, control_socket_ready, NULL);
}

/* A tool host sends one byte on this socket, once it is ready. Any later event means that it has gone. */
static void control_socket_ready(uint32_t events, void *user) {
    if (!host.ready && recv(host.control, &(char){0}, 1, MSG_DONTWAIT) == 1)
        host.ready = true;
    else if (host.stopping)
        op_finish(host.stopping, NULL, NULL);
    else
        replace_host();
}

static Error *await_host(void) {
    host.ready = TEMP_FAILURE_RETRY(recv(host.control, &(char){0}, 1, 0)) == 1;
    if (host.ready)
        return NULL;
    int status = 0;
    if (toolhost_config()->links && waitpid(host.pid, &status, 0) > 0 && WEXITSTATUS(status) == EX_TEMPFAIL)
        _exit(EX_TEMPFAIL);
    Error *err = error_new(ERR_INVALID, "it exited at once");
    if (toolhost_config()->bubblewrap)
        return error_remedy(err,
                            "use bubblewrap 0.8 or later with user namespaces allowed, --runtime docker, "
                            "or --no-sandbox");
    return err;
}

/* As `user`, if there is one. */
static Error *open_as(const User *user, int folder, const char *path, int flags, int *fd) {
    if (user && (setegid(user->gid) < 0 || seteuid(user->uid) < 0))
        return error_errno("act as uid %u", user->uid);
    *fd = openat(folder, path, flags | O_CLOEXEC, 0644);
    Error *err = *fd < 0 ? error_errno("open %s", path) : NULL;
    if (user && (seteuid(getuid()) < 0 || setegid(getgid()) < 0))
        abort();
    return err;
}

/* The file is the tool user's, but lies where only the daemon can get to it. */
static Error *open_record(const char *path, const User *daemon, const User *owner, int *fd) {
    AUTO(char) parent = path_parent(path);
    AUTO_FD folder = -1;
    return open_as(daemon, AT_FDCWD, parent, O_PATH, &folder)
               ?: open_as(owner, folder, basename(path), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW, fd);
}

static Error *parse_users(const Launch *launch, User *own, User *tools) {
    Error *err = launch->user ? user_parse(launch->user, own) : NULL;
    if (!err && launch->tool_user)
        err = user_parse(launch->tool_user, tools);
    if (!err && launch->user && launch->tool_host && (!launch->tool_user || own->uid == tools->uid))
        err = error_new(ERR_INVALID, "tools need a user of their own, other than the daemon's");
    return err;
}

Error *isolation_start(const Launch *launch, int *record_fd) {
    User own = {0}, tools = {0};
    const User *tool_user = launch->tool_user ? &tools : NULL;
    *record_fd = -1;
    Error *err = parse_users(launch, &own, &tools);
    if (!err && launch->tool_host)
        err = error_wrap(toolhost_configure(launch->tool_host)
                             ?: launch_host(tool_user)
                             ?: await_host(),
                         "start the tool host");
    if (!err && launch->record_path)
        err = open_record(launch->record_path, launch->user ? &own : NULL, tool_user, record_fd);
    if (!err && launch->user)
        err = user_become(own);
    if (!err && host.control >= 0)
        watch_set(&host.watch, host.control, EPOLLIN, control_socket_ready, NULL);
    return err;
}

static void stop_clear(void *self) {
    forget_host();
    host.stopping = NULL;
}

Op *isolation_stop_start(Then then) {
    static const OpType type = {.size = sizeof(Op), .clear = stop_clear};
    host.stopping = op_new(&type, then);
    if (shutdown(host.control, SHUT_WR) < 0)
        op_finish(host.stopping, NULL, NULL);
    op_sleep(STOP_LIMIT_MS, (Then){host.stopping, op_forward, host.stopping});
    return host.stopping;
}
