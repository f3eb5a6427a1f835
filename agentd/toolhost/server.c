/* Invariants of the tool host:
 *
 * - It holds none of the daemon's keys. In a container it is forked before the spec is read; in the process
 *   runtime it is a fresh program with an empty environment.
 * - No call starts while a protected path is exposed. They are checked before each call, and whenever a
 *   folder that holds one changes. If one is exposed, every tool is killed.
 * - Tools run in its children, never in this process, so no tool can block the loop that makes those
 *   checks.
 * - It adopts orphans, so it can find and kill all that tools have started, which it does before it exits.
 * - In a container, tools share its effective uid but not its real one, so they cannot signal or trace it.
 */
#include "agentd/toolhost/server.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "agentd/launch/launch.h"
#include "agentd/toolhost/config.h"
#include "agentd/toolhost/confine.h"
#include "agentd/toolhost/covers.h"
#include "agentd/toolhost/jobs.h"
#include "agentd/toolhost/protected_paths.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/toolhost/user.h"
#include "agentd/toolhost/wire.h"
#include "lib/base/log.h"

enum { MAX_OPEN_FILES = 65536 };

static bool finished, is_sidecar;
static int exit_status;

static void refresh_covers(void);

static void covers_refreshed(void *user) {
    jobs_hold(false);
    if (is_sidecar)
        refresh_covers();
}

static void refresh_covers(void) {
    if (covers_refresh(covers_refreshed))
        jobs_hold(true);
}

/* No tool runs while a protected path is exposed. */
static Error *check_protected_paths(void) {
    const ProtectedPath *broken = protected_paths_check();
    protected_paths_set_links(false);
    if (!broken)
        return NULL;
    const char *path = broken->path;
    bool is_link = readlink(path, &(char){0}, 1) > 0; /* which nothing can be mounted on */
    bool restarts = broken->remounts && !is_link;
    Error *err = restarts ? error_new(ERR_UNAVAILABLE,
                                      "%s is protected and has changed, so all tools were stopped to protect "
                                      "it again; they are back in a moment",
                                      path)
                          : error_new(ERR_FORBIDDEN,
                                      "%s has appeared and tools must not see it, so they are stopped until "
                                      "the user runs `swarmctl up` again or removes it",
                                      path);
    jobs_abort(err);
    log_warn(NULL, "%s", err->message);
    if (restarts) {
        finished = true;
        exit_status = EX_TEMPFAIL;
    }
    return err;
}

/* A sidecar's server is started once and then runs on, so no new call prompts a refresh of its covers. */
static void folder_changed(void *user) {
    AUTO(Error) broken = check_protected_paths();
    if (!broken && is_sidecar)
        refresh_covers();
}

typedef struct {
    int fd;
    Watch watch;
} ControlSocket;

static void call_arrived(uint32_t events, void *user) {
    ControlSocket *control = user;
    int fds[WIRE_FDS], count = wire_receive_fds(control->fd, fds);
    if (count > 0) {
        Error *refusal = check_protected_paths();
        if (!refusal)
            refresh_covers();
        jobs_open(fds, (size_t)count, refusal);
    } else if (count < 0 && errno == EAGAIN) {
        return;
    } else if (control->fd == CONTROL_FD) {
        finished = true;
    } else {
        watch_clear(&control->watch);
        close(control->fd);
        free(control);
    }
}

static void serve_control_socket(int fd) {
    ControlSocket *control = xalloc(sizeof *control);
    control->fd = fd;
    watch_set(&control->watch, fd, EPOLLIN, call_arrived, control);
}

/* Only the daemon may connect to a sidecar, whose programs can read a secret. In containers the agent's tools
 * have our uid, so that uid is refused. The process runtime has only one uid, and hides the socket instead.
 */
static void connection_arrived(uint32_t events, void *user) {
    int fd = accept4(CONTROL_FD, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        (peer.uid == geteuid()) == toolhost_config()->is_local)
        serve_control_socket(fd);
    else
        fd_close(&fd);
}

static void signal_arrived(uint32_t number, void *user) {
    if (number == SIGCHLD)
        jobs_reap();
    else
        finished = true;
}

static void set_environment(void) {
    EACH_MEMBER(toolhost_config()->env, name, value)
        setenv(name, json_string_value(value), true);
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", false);
    setenv("LANG", "C.UTF-8", false);
    setenv("SHELL", access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh", true);
    setenv("PWD", toolhost_config()->workspace, true);
}

static Error *set_up(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, MAX_OPEN_FILES);
    setrlimit(RLIMIT_NOFILE, &files);
    setsid(); /* so as to outlive a kill of the daemon's group, and clean up */
    close_range(CONTROL_FD + 1, ~0U, 0);
    umask(022); /* the daemon's own is for its private files */
    set_environment();
    covers_open();
    Error *err = toolhost_config()->links ? protected_paths_open_links(toolhost_config()->links) : NULL;
    if (err)
        return err;
    if (fcntl(CONTROL_FD, F_SETFD, FD_CLOEXEC) < 0 || prctl(PR_SET_NAME, "tool-host", 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return error_errno("set up the tool host");
    if (toolhost_config()->is_confined)
        confine_abstract_sockets();
    const char *workspace = toolhost_workspace();
    return chdir(workspace) < 0 ? error_errno("enter the workspace %s", workspace) : NULL;
}

void server_run(void) {
    static Watch children, termination, listener;
    Error *err = set_up();
    if (err)
        _exit(error_report("tool host", err));
    watch_signal(&children, SIGCHLD, signal_arrived, NULL);
    /* The first process of a sandbox gets only the signals that it asks for, so tools cannot end it. */
    if (!toolhost_config()->is_confined)
        watch_signal(&termination, SIGTERM, signal_arrived, NULL);
    protected_paths_watch(folder_changed);
    if (protected_paths_set_links(false)) {
        log_info(NULL, "starting once more, to cover the files that tools must not see");
        _exit(EX_TEMPFAIL);
    }
    int listens = 0;
    getsockopt(CONTROL_FD, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    is_sidecar = listens;
    if (listens) {
        watch_set(&listener, CONTROL_FD, EPOLLIN, connection_arrived, NULL);
    } else {
        serve_control_socket(CONTROL_FD);
        finished = send(CONTROL_FD, "", 1, MSG_NOSIGNAL) < 0; /* says that we are ready */
    }
    loop_run_until(&finished);
    jobs_abort(error_new(ERR_UNAVAILABLE, "the tool host was stopped"));
    protected_paths_check();
    protected_paths_set_links(exit_status != EX_TEMPFAIL);
    _exit(exit_status);
}

static Error *listen_at(const char *path) {
    struct sockaddr_un address;
    Error *err = wire_address(path, &address);
    if (err)
        return err;
    unlink(path);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || chmod(path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0 || dup2(fd, CONTROL_FD) < 0)
        return error_errno("listen on %s", path);
    return NULL;
}

static const char *take_option(char ***args, const char *name) {
    if (!text_is((*args)[0], name) || !(*args)[1])
        return NULL;
    *args += 2;
    return (*args)[-1];
}

/* tool-host [--listen SOCKET] [--user UID:GID] CONFIG */
static Error *run_tool_host(int argc, char **argv) {
    char **args = argv + 1;
    const char *socket_path = take_option(&args, "--listen"), *user_text = take_option(&args, "--user");
    User user = {0};
    Error *err = toolhost_configure(args);
    if (!err && socket_path)
        err = listen_at(socket_path);
    if (!err && user_text)
        err = user_parse(user_text, &user) ?: user_become_supervisor_of(user);
    if (err)
        return err;
    if (socket_path && toolhost_config()->is_local)
        return confine_exec();
    server_run();
}

static const Mode tool_host_mode = {"tool-host", run_tool_host};
TABLE_ROW(agentd_modes, tool_host_mode);
