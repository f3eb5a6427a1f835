#include "agentd/toolhost/server.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "agentd/launch/launch.h"
#include "agentd/toolhost/confine.h"
#include "agentd/toolhost/covers.h"
#include "agentd/toolhost/guards.h"
#include "agentd/toolhost/jobs.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/toolhost/user.h"
#include "agentd/toolhost/wire.h"
#include "lib/base/log.h"

enum { MAX_OPEN_FILES = 65536 };

static json_t *config;
static bool finished, is_sidecar;
static int exit_status;

const char *toolhost_workspace(void) {
    return jstr(config, "workspace");
}

const json_t *toolhost_folders(void) {
    return jget(config, "folders");
}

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

/* No tool runs while a protected path lies open. */
static Error *check_guards(void) {
    const json_t *broken = guards_check(jget(config, "guards"));
    guards_set_links(jget(config, "guards"), false);
    if (!broken)
        return NULL;
    const char *path = jstr(broken, "path");
    bool is_link = readlink(path, &(char){0}, 1) > 0; /* which nothing can be mounted on */
    bool restarts = jbool(broken, "remounts") && !is_link;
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

/* A sidecar's server runs on, with no call here before its tool calls. */
static void folder_changed(void *user) {
    AUTO(Error) broken = check_guards();
    if (!broken && is_sidecar)
        refresh_covers();
}

typedef struct {
    int fd;
    Watch watch;
} Door;

static void call_arrived(uint32_t events, void *user) {
    Door *door = user;
    int fds[WIRE_FDS], count = wire_receive_fds(door->fd, fds);
    if (count > 0) {
        Error *refusal = check_guards();
        if (!refusal)
            refresh_covers();
        jobs_open(fds, (size_t)count, refusal);
    } else if (count < 0 && errno == EAGAIN) {
        return;
    } else if (door->fd == DOOR_FD) {
        finished = true;
    } else {
        watch_clear(&door->watch);
        close(door->fd);
        free(door);
    }
}

static void door_open(int fd) {
    Door *door = xalloc(sizeof *door);
    door->fd = fd;
    watch_set(&door->watch, fd, EPOLLIN, call_arrived, door);
}

/* The agent's own tools have our uid, and must not be able to start programs beside a secret. The process
 * runtime has only one uid, and hides the socket instead. */
static void visitor_arrived(uint32_t events, void *user) {
    int fd = accept4(DOOR_FD, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        (peer.uid == geteuid()) == jbool(config, "local"))
        door_open(fd);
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
    EACH_MEMBER(jget(config, "env"), name, value)
        setenv(name, json_string_value(value), true);
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", false);
    setenv("LANG", "C.UTF-8", false);
    setenv("SHELL", access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh", true);
    setenv("PWD", jstr(config, "workspace"), true);
}

static Error *settle_in(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = MIN(files.rlim_max, MAX_OPEN_FILES);
    setrlimit(RLIMIT_NOFILE, &files);
    setsid(); /* so as to outlive a kill of the daemon's group, and clean up */
    close_range(DOOR_FD + 1, ~0U, 0);
    umask(022); /* the daemon's own is for its private files */
    set_environment();
    covers_open(jget(config, "guards"), toolhost_folders());
    Error *err = jget(config, "links") ? guards_open_links(jstr(config, "links")) : NULL;
    if (err)
        return err;
    if (fcntl(DOOR_FD, F_SETFD, FD_CLOEXEC) < 0 || prctl(PR_SET_NAME, "tool-host", 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return error_errno("set up the tool host");
    if (jbool(config, "confined"))
        confine_abstract_sockets();
    const char *workspace = toolhost_workspace();
    return chdir(workspace) < 0 ? error_errno("enter the workspace %s", workspace) : NULL;
}

void server_run(void) {
    static Watch children, termination, listener;
    Error *err = settle_in();
    if (err)
        _exit(error_report("tool host", err));
    watch_signal(&children, SIGCHLD, signal_arrived, NULL);
    /* The first process of a sandbox gets only the signals that it asks for, so tools cannot end it. */
    if (!jbool(config, "confined"))
        watch_signal(&termination, SIGTERM, signal_arrived, NULL);
    guards_watch(jget(config, "guards"), folder_changed);
    if (guards_set_links(jget(config, "guards"), false)) {
        log_info(NULL, "starting once more, to cover the files that tools must not see");
        _exit(EX_TEMPFAIL);
    }
    int listens = 0;
    getsockopt(DOOR_FD, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    is_sidecar = listens;
    if (listens) {
        watch_set(&listener, DOOR_FD, EPOLLIN, visitor_arrived, NULL);
    } else {
        door_open(DOOR_FD);
        finished = send(DOOR_FD, "", 1, MSG_NOSIGNAL) < 0; /* says that we are ready */
    }
    loop_run_until(&finished);
    jobs_abort(error_new(ERR_UNAVAILABLE, "the tool host was stopped"));
    guards_check(jget(config, "guards"));
    guards_set_links(jget(config, "guards"), exit_status != EX_TEMPFAIL);
    _exit(exit_status);
}

const json_t *server_config(void) {
    return config;
}

Error *server_configure(char **args) {
    Error *err = args[0] ? json_parse(args[0], strlen(args[0]), &config) : NULL;
    if (!err && (!toolhost_workspace() || args[1]))
        err = error_new(ERR_INVALID, "expected one JSON object with a workspace");
    return error_wrap(err, "the tool host's arguments");
}

static Error *listen_at_door(const char *path) {
    struct sockaddr_un address;
    Error *err = wire_address(path, &address);
    if (err)
        return err;
    unlink(path);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || chmod(path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0 || dup2(fd, DOOR_FD) < 0)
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
    Error *err = server_configure(args);
    if (!err && socket_path)
        err = listen_at_door(socket_path);
    if (!err && user_text)
        err = user_parse(user_text, &user) ?: user_become_keeper(user);
    if (err)
        return err;
    if (socket_path && jbool(config, "local"))
        return confine_exec(config);
    server_run();
}

static const Mode tool_host_mode = {"tool-host", run_tool_host};
TABLE_ROW(agentd_modes, tool_host_mode);
