/* Starts, watches and signals one agent's supervisor.
 *
 * Invariant: no saved pid is ever signalled. The supervisor is whichever process holds the lock on the status
 * file, and signals go through a pidfd, so a pid that was reused is never hit. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/backoff.h"
#include "lib/base/file.h"
#include "lib/net/url.h"
#include "lib/spec/supervisor.h"
#include "swarmctl/home/programs.h"
#include "swarmctl/runtime/process/process.h"

enum { KILL_AFTER_MS = SUPERVISOR_GRACE_MS + 1000, LIMIT_MS = 30000 };
static const Backoff poll_backoff = {.first_ms = 5, .longest_ms = 200};

const RowTable launch_table = {"Launch", sizeof(Launch),
                               ROWS(ROW_TEXT(Launch, name, "", .required = true), ROW_TEXT(Launch, url, ""),
                                    ROW_TEXT(Launch, host, ""),
                                    ROW_TEXT_MAP(Launch, env, "", .always_written = true)),
                               .skips_unknown = true};

static void launch_clear(Launch *launch) {
    rows_clear(&launch_table, launch);
}
#define AUTO_LAUNCH __attribute__((cleanup(launch_clear))) Launch

static json_t *read_json(const char *dir, const char *name) {
    AUTO(char) path = path_join(dir, name);
    json_t *value = NULL;
    error_free(file_read_json(path, &value));
    return value;
}

/* Empty if there is no launch file that can be read. */
static Launch read_launch(const char *dir) {
    AUTO(json_t) json = read_json(dir, SUPERVISOR_LAUNCH);
    Launch launch = {0};
    error_free(rows_read(&launch_table, json, &launch));
    return launch;
}

static int64_t count_of(const char *dir, const char *key) {
    AUTO(json_t) status = read_json(dir, SUPERVISOR_STATUS);
    return jint(status, key);
}

static pid_t supervisor_pid(const char *dir) {
    AUTO(char) path = path_join(dir, SUPERVISOR_STATUS);
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_WRLCK};
    return fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

/* A pidfd, or -1. If the pid holds the lock both before and after it is opened, it was not reused. */
static int open_supervisor(const char *dir) {
    pid_t pid = supervisor_pid(dir);
    int fd = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (supervisor_pid(dir) != pid)
        fd_close(&fd);
    return fd;
}

static void send_signal(int pidfd, int number) {
    syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0);
}

static int64_t resident_bytes(int64_t pid) {
    AUTO(char) path = xformat("/proc/%lld/statm", (long long)pid);
    AUTO_BUF text = {0};
    error_free(file_read(path, KIB, &text));
    return strtoll(strchr(buf_text(&text), ' ') ?: "", NULL, 10) * sysconf(_SC_PAGESIZE);
}

void process_inspect(const char *dir, bool measure, LiveSwarm *live) {
    AUTO(json_t) files = read_json(dir, SUPERVISOR_LAUNCH);
    if (!jstr(files, "name"))
        return;
    bool supervised = supervisor_pid(dir);
    json_object_update_new(files, read_json(dir, SUPERVISOR_STATUS));
    LiveAgent *agent = live_add_agent(live, jstr(files, "name"));
    error_free(rows_read(&live_agent_table, files, agent));
    if (agent->tools_exit_status != NOT_KNOWN)
        free(MOVE(agent->tools_hash));
    if (!supervised)
        agent->pid = NOT_KNOWN;
    else
        agent->state = agent->pid > 0 ? AGENT_RUNNING : AGENT_RESTARTING;
    if (agent->pid > 0 && measure)
        agent->memory_bytes = resident_bytes(agent->pid);
    if (agent->is_entry)
        text_set(&live->url, agent->url);
}

typedef struct {
    Op op;
    char *dir;
    int fd; /* the supervisor's output while it starts; later, its pidfd */
    Watch watch;
    Timer timer;
    Buf output;
    const char *counter; /* the key in the status file that a restart raises */
    int64_t restarts;
    unsigned polls;
} Control;

static void control_clear(void *self) {
    Control *control = self;
    watch_clear(&control->watch);
    timer_clear(&control->timer);
    fd_close(&control->fd);
    buf_clear(&control->output);
    free(control->dir);
}

static Control *control_new(const char *dir, int fd, Then then) {
    static const OpType type = {.size = sizeof(Control), .clear = control_clear};
    Control *control = op_new(&type, then);
    control->dir = xstrdup(dir);
    control->fd = fd;
    op_limit(&control->op, LIMIT_MS, error_new(ERR_TIMEOUT, "its supervisor does not respond"));
    return control;
}

/* Keys reach a daemon in its spec alone, so next to nothing of our own environment is passed on. */
static json_t *clean_environment(const TextMap *added) {
    static const char *const kept[] = {"PATH=", "LANG=", "TZ=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=", "AGENTD_"};
    json_t *variables = json_array();
    for (char **variable = environ; *variable; variable++)
        for (size_t i = 0; i < COUNT(kept); i++)
            if (text_after(*variable, kept[i]))
                json_array_append_new(variables, json_string_nocheck(*variable));
    EACH_OF(*added, one)
        json_array_append_new(variables, json_textf("%s=%s", one->name, one->text));
    return variables;
}

static Error *spawn(const char *agentd, const char *dir, int listener, int output) {
    AUTO_LAUNCH launch = read_launch(dir);
    AUTO(json_t) variables = clean_environment(&launch.env);
    char **env = xalloc((json_array_size(variables) + 1) * sizeof *env);
    EACH_ITEM(variables, variable)
        env[variable_index] = (char *)json_string_value(variable);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, listener, SUPERVISOR_LISTENER);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, SUPERVISOR_LISTENER + 1);
    posix_spawn_file_actions_addchdir_np(&actions, dir);
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);

    /* The folder is an argument only so that `ps` shows whose processes these are. */
    char *argv[] = {(char *)agentd, "supervise", (char *)dir, NULL};
    int fault = posix_spawn(NULL, agentd, &actions, &attributes, argv, env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(env);
    errno = fault;
    return fault ? error_errno("run %s", agentd) : NULL;
}

static void supervisor_wrote(uint32_t events, void *user) {
    Control *control = user;
    char data[512];
    ssize_t got = read(control->fd, data, sizeof data);
    if (got > 0) {
        buf_add(&control->output, data, (size_t)got);
        return;
    }
    watch_clear(&control->watch);
    AUTO_BUF output = {0};
    text_add_excerpt(&output, buf_text(&control->output), KIB);
    bool failed = output.length && !supervisor_pid(control->dir);
    op_finish(&control->op, failed ? error_new(ERR_FAILED, "%s", output.data) : NULL, NULL);
}

Op *process_spawn_start(const char *dir, int listener, Then then) {
    int ends[2] = {-1, -1};
    AUTO(char) agentd = NULL;
    Error *err = pipe2(ends, O_CLOEXEC) < 0 ? error_errno("create a pipe") : programs_find_agentd(&agentd);
    err = err ?: spawn(agentd, dir, listener, ends[1]);
    fd_close(&listener);
    fd_close(&ends[1]);
    Control *control = control_new(dir, ends[0], then);
    if (err)
        op_finish(&control->op, err, NULL);
    else
        watch_set(&control->watch, control->fd, EPOLLIN, supervisor_wrote, control);
    return &control->op;
}

static void supervisor_gone(uint32_t events, void *user) {
    Control *control = user;
    watch_clear(&control->watch);
    siginfo_t info;
    waitid(P_PIDFD, (id_t)control->fd, &info, WEXITED | WNOHANG); /* it is our child if we started it */
    op_finish(&control->op, NULL, NULL);
}

static void kill_supervisor(void *control) {
    send_signal(((Control *)control)->fd, SIGKILL);
}

Op *process_stop_start(const char *dir, Then then) {
    int pidfd = open_supervisor(dir);
    if (pidfd < 0)
        return op_return(supervisor_pid(dir) ? error_errno("reach the supervisor in %s", dir) : NULL, NULL,
                         then);
    Control *control = control_new(dir, pidfd, then);
    send_signal(pidfd, SIGTERM);
    send_signal(pidfd, SIGCONT);
    watch_set(&control->watch, pidfd, EPOLLIN, supervisor_gone, control);
    timer_set(&control->timer, KILL_AFTER_MS, kill_supervisor, control);
    return &control->op;
}

static void check_restarted(void *user) {
    Control *control = user;
    if (count_of(control->dir, control->counter) > control->restarts || !supervisor_pid(control->dir))
        op_finish(&control->op, NULL, NULL);
    else
        timer_set(&control->timer, backoff_ms(&poll_backoff, control->polls++), check_restarted, control);
}

/* Takes `pidfd`. */
static Op *ask_to_restart(const char *dir, int pidfd, int signal, const char *counter, Then then) {
    Control *control = control_new(dir, pidfd, then);
    control->counter = counter;
    control->restarts = count_of(dir, counter);
    send_signal(pidfd, signal);
    send_signal(pidfd, SIGCONT);
    check_restarted(control);
    return &control->op;
}

Op *process_restart_tools_start(const char *dir, Then then) {
    return ask_to_restart(dir, open_supervisor(dir), SIGUSR1, "tools_restarts", then);
}

Op *process_restart_start(const char *dir, Then then) {
    AUTO_LAUNCH launch = read_launch(dir);
    if (!launch.name)
        return op_return(error_remedy(error_new(ERR_NOT_FOUND, "it has not been started"), "swarmctl up"),
                         NULL, then);
    int pidfd = open_supervisor(dir);
    if (pidfd < 0) {
        int port = url_port(launch.url), listener = -1;
        Error *err = error_remedy(runtime_listen(launch.host, &port, false, &listener), "swarmctl up");
        return err ? op_return(err, NULL, then) : process_spawn_start(dir, listener, then);
    }
    return ask_to_restart(dir, pidfd, SIGHUP, "restarts", then);
}
