/* `agentd supervise`: the process runtime's restart policy and log driver. See lib/spec/supervisor.h.
 *
 * It forks its programs without an exec, so that they share its pages, and therefore stays off the loop.
 *
 * Invariants:
 * - The lock on the status file is held for as long as the supervisor lives; swarmctl goes by that.
 * - A child's `due_ms` is its only timer: when to start it while it is down, when to kill it once it has been
 *   asked to stop.
 * - The tool hosts are stopped only after the daemon, which would otherwise record their calls as failed.
 * - No child outlives the supervisor, and the supervisor ends when the daemon cannot start. */
#include "lib/spec/supervisor.h"

#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <sysexits.h>

#include "agentd/launch/launch.h"
#include "lib/base/backoff.h"
#include "lib/base/cgroup.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum {
    EXIT_CANNOT_RUN = 2,
    STEADY_MS = 500, /* a program that lived this long did start */
    MAX_FAILED_STARTS = 3,
    FIRST_DELAY_MS = 10,
    MAX_DELAY_MS = 5000,
    STATUS_BYTES = 224,
};

typedef struct {
    const json_t *args;
    pid_t pid;                /* 0 while it is not running */
    uint64_t born_ms, due_ms; /* `due_ms`: when to start it, or to kill it if it runs; 0 for never */
    int64_t started_unix_ms, out_of_memory_unix_ms;
    int64_t oom_kills; /* its cgroup's count when it started */
    int starts, quick_exits, failed_starts, exit_status;
    bool asked_to_stop, gave_up;
} Child;

typedef struct {
    Child *children; /* the daemon first */
    size_t count;
    json_t *launch;
    int tools_restarts;
    bool restarts_tools;
    int status, signals, output[2], log;
    off_t log_bytes;
    bool stopping;
} Supervisor;

/* In place and of one size, so that it works on a full disk and the lock stays. */
static void write_status(const Supervisor *self) {
    const Child *daemon = self->children;
    AUTO(json_t) status =
        json_pack("{s:o*, s:I, s:i, s:o*}", "pid", daemon->pid ? json_integer(daemon->pid) : NULL,
                  "started_ms", (json_int_t)daemon->started_unix_ms, "restarts", MAX(daemon->starts - 1, 0),
                  "exit_status", daemon->pid ? NULL : json_integer(daemon->exit_status));
    if (daemon->out_of_memory_unix_ms)
        jset(status, "out_of_memory_ms", json_integer(daemon->out_of_memory_unix_ms));
    jset(status, "tools_restarts", json_integer(self->tools_restarts));
    for (size_t i = 1; i < self->count; i++)
        if (self->children[i].gave_up)
            jset(status, "tools_exit_status", json_integer(self->children[i].exit_status));
    AUTO(char) text = json_compact(status);
    AUTO(char) padded = xformat("%-*s", STATUS_BYTES, text);
    if (pwrite(self->status, padded, STATUS_BYTES, 0) < 0)
        log_warn(NULL, "write the supervisor's status: %s", strerror(errno));
}

/* The supervisor's own lines go straight to the file, since nobody else would empty the pipe. */
static void open_log(Supervisor *self) {
    fd_close(&self->log);
    self->log = open(SUPERVISOR_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    self->log_bytes = lseek(self->log, 0, SEEK_END);
    dup2(self->log, STDERR_FILENO);
}

/* Whether there may be more to read. */
static bool copy_output(Supervisor *self) {
    char data[4096];
    ssize_t got = read(self->output[0], data, sizeof data);
    if (got <= 0)
        return false;
    const char *newline = memrchr(data, '\n', (size_t)got);
    size_t whole = newline ? (size_t)(newline + 1 - data) : (size_t)got;
    error_free(fd_write_all(self->log, SUPERVISOR_LOG, data, whole));
    self->log_bytes += got;
    if (self->log_bytes > SUPERVISOR_LOG_BYTES && rename(SUPERVISOR_LOG, SUPERVISOR_OLD_LOG) == 0)
        open_log(self);
    error_free(fd_write_all(self->log, SUPERVISOR_LOG, data + whole, (size_t)got - whole));
    return got == sizeof data;
}

static _Noreturn void run_child(const Supervisor *self, const Child *child, pid_t supervisor) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != supervisor)
        _exit(EXIT_FAILURE);
    bool is_daemon = child == self->children;
    dup2(self->output[1], STDOUT_FILENO);
    dup2(self->output[1], STDERR_FILENO);
    closefrom(SUPERVISOR_LISTENER + is_daemon);
    if (is_daemon) {
        AUTO(char) pid = xformat("%d", getpid());
        setenv("LISTEN_PID", pid, true);
        setenv("LISTEN_FDS", "1", true);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    static char **argv;
    int argc = 0;
    argv = xalloc((json_array_size(child->args) + 2) * sizeof *argv);
    argv[argc++] = program_invocation_name;
    EACH_ITEM(child->args, arg)
        argv[argc++] = (char *)json_string_value(arg);
    optind = 0;
    exit(agentd_main(argc, argv));
}

static void start(Supervisor *self, Child *child) {
    child->oom_kills = cgroup_oom_kills();
    pid_t supervisor = getpid(), pid = fork();
    if (!pid)
        run_child(self, child, supervisor);
    if (pid < 0) {
        log_error(NULL, "start a process: %s", strerror(errno));
        child->due_ms = clock_monotonic_ms() + MAX_DELAY_MS;
        return;
    }
    child->pid = pid;
    child->starts++;
    child->born_ms = clock_monotonic_ms();
    child->started_unix_ms = clock_unix_ms();
    child->due_ms = 0;
    child->asked_to_stop = false;
}

/* Once it has ended it starts again, unless the supervisor is stopping. */
static void stop_child(const Supervisor *self, Child *child) {
    child->gave_up = false;
    child->failed_starts = 0;
    if (!child->pid) {
        child->due_ms = self->stopping ? 0 : clock_monotonic_ms();
    } else if (!child->asked_to_stop) {
        kill(child->pid, SIGTERM);
        kill(child->pid, SIGCONT);
        child->asked_to_stop = true;
        child->due_ms = clock_monotonic_ms() + SUPERVISOR_GRACE_MS;
    }
}

static void stop_tool_hosts(const Supervisor *self) {
    for (size_t i = 1; i < self->count; i++)
        stop_child(self, &self->children[i]);
}

static void stop_children(const Supervisor *self) {
    stop_child(self, self->children);
    if (!self->children->pid)
        stop_tool_hosts(self);
}

static void ended(Supervisor *self, Child *child, int status) {
    uint64_t now = clock_monotonic_ms();
    bool signalled = WIFSIGNALED(status),
         is_quick = !child->asked_to_stop && now - child->born_ms < STEADY_MS;
    child->pid = 0;
    child->exit_status = signalled ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    child->quick_exits = is_quick ? MIN(child->quick_exits + 1, 16) : 0;
    child->failed_starts = is_quick && child->exit_status == EXIT_FAILURE ? child->failed_starts + 1 : 0;
    static const Backoff backoff = {.first_ms = FIRST_DELAY_MS, .longest_ms = MAX_DELAY_MS};
    uint64_t delay_ms = child->quick_exits ? backoff_ms(&backoff, child->quick_exits - 1) : 0;
    child->due_ms = self->stopping ? 0 : now + delay_ms;
    bool is_daemon = child == self->children;
    if (child->asked_to_stop && is_daemon)
        stop_tool_hosts(self);
    if (child->asked_to_stop || (!is_daemon && child->exit_status == EX_TEMPFAIL))
        return;

    bool is_out_of_memory = signalled && WTERMSIG(status) == SIGKILL && cgroup_oom_kills() > child->oom_kills;
    if (is_out_of_memory)
        child->out_of_memory_unix_ms = clock_unix_ms();
    bool gives_up = child->exit_status == EXIT_CANNOT_RUN || child->failed_starts >= MAX_FAILED_STARTS;
    log_warn(NULL, "%s %s%s %d; %s", is_daemon ? "the daemon" : "a tool host",
             is_out_of_memory ? "ran out of memory and " : "",
             signalled ? "was killed by signal" : "exited with status",
             signalled ? WTERMSIG(status) : child->exit_status,
             gives_up ? "it cannot start, so it stays down" : "starting it again");
    if (!gives_up)
        return;
    child->due_ms = 0;
    child->gave_up = true;
    if (is_daemon) {
        self->stopping = true;
        stop_children(self);
    } else if (child->failed_starts) {
        log_warn(NULL,
                 "if the sandbox is at fault: use bubblewrap 0.8 or later with user namespaces allowed, "
                 "--runtime docker, or --no-sandbox");
    }
}

/* The number of programs stays as it was at first. */
static Error *read_launch(Supervisor *self) {
    AUTO(json_t) launch = NULL;
    Error *err = file_read_json(SUPERVISOR_LAUNCH, &launch);
    size_t count = json_array_size(jget(launch, "programs"));
    if (err || !count || (self->count && count != self->count))
        return err ?: error_new(ERR_INVALID, "%s names the wrong number of programs", SUPERVISOR_LAUNCH);
    self->count = count;
    self->children = self->children ?: xalloc(count * sizeof *self->children);
    EACH_ITEM(jget(launch, "programs"), args)
        self->children[args_index].args = args;
    json_decref(self->launch);
    self->launch = MOVE(launch);
    return NULL;
}

static void restart_tool_hosts(Supervisor *self) {
    AUTO(Error) err = read_launch(self);
    if (err)
        log_error(NULL, "%s", err->message);
    self->restarts_tools = true;
    stop_tool_hosts(self);
}

static void count_tools_restart(Supervisor *self) {
    for (size_t i = 1; i < self->count; i++)
        if (self->children[i].pid && self->children[i].asked_to_stop)
            return;
    self->tools_restarts += self->restarts_tools;
    self->restarts_tools = false;
}

static void take_signal(Supervisor *self) {
    struct signalfd_siginfo signal;
    if (read(self->signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGUSR1) {
        restart_tool_hosts(self);
    } else if (signal.ssi_signo != SIGCHLD) {
        self->stopping = self->stopping || signal.ssi_signo != SIGHUP;
        stop_children(self);
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        /* Its last output is logged before our line about its end; the bound is against another program that
         * keeps writing. */
        for (int reads = 0; reads < 32 && copy_output(self);)
            reads++;
        for (Child *child = self->children; child < self->children + self->count; child++)
            if (child->pid == pid)
                ended(self, child, status);
    }
    count_tools_restart(self);
    write_status(self);
}

/* Returns how long it is until more is due, or -1. */
static int do_what_is_due(Supervisor *self) {
    int wait_ms = -1;
    for (Child *child = self->children; child < self->children + self->count; child++) {
        uint64_t now = clock_monotonic_ms();
        if (child->due_ms && child->due_ms <= now && child->pid) {
            kill(child->pid, SIGKILL);
            child->due_ms = 0;
        } else if (child->due_ms && child->due_ms <= now) {
            start(self, child);
            write_status(self);
        }
        if (child->due_ms && (wait_ms < 0 || child->due_ms - now < (uint64_t)wait_ms))
            wait_ms = (int)(child->due_ms - now);
    }
    return wait_ms;
}

static bool any_running(const Supervisor *self) {
    for (size_t i = 0; i < self->count; i++)
        if (self->children[i].pid)
            return true;
    return false;
}

static Error *open_descriptors(Supervisor *self) {
    self->status = open(SUPERVISOR_STATUS, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (self->status < 0 || fcntl(self->status, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return error_errno("lock %s", SUPERVISOR_STATUS);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    self->signals = signalfd(-1, &set, SFD_CLOEXEC);
    if (self->signals < 0 || pipe2(self->output, O_CLOEXEC) < 0 ||
        fcntl(self->output[0], F_SETFL, O_NONBLOCK) < 0)
        return error_errno("set up the supervisor");
    return NULL;
}

static void supervise(Supervisor *self) {
    stop_children(self); /* none runs yet, so this makes each one due */
    int wait_ms = do_what_is_due(self);
    dup2(STDIN_FILENO, STDOUT_FILENO);
    dup2(STDIN_FILENO, STDERR_FILENO);
    open_log(self);
    while (!self->stopping || any_running(self)) {
        struct pollfd watched[] = {{self->output[0], POLLIN, 0}, {self->signals, POLLIN, 0}};
        poll(watched, COUNT(watched), wait_ms);
        if (watched[0].revents)
            copy_output(self);
        if (watched[1].revents)
            take_signal(self);
        wait_ms = do_what_is_due(self);
    }
}

static Error *run(int argc, char **argv) {
    Supervisor self = {.log = -1};
    Error *err = read_launch(&self) ?: open_descriptors(&self);
    if (!err)
        supervise(&self);
    free(self.children);
    json_decref(self.launch);
    return err;
}

static const Mode supervise_mode = {"supervise", run};
TABLE_ROW(agentd_modes, supervise_mode);
