/* Invariants:
 *
 * - A job lasts until the daemon closes its connection and its process is reaped. Closing it early is how
 *   the daemon cancels.
 * - The daemon takes the first reply on a connection. A method's process sends its own, and the one sent
 *   here when it exits counts only if it did not.
 * - At most MAX_WORKERS methods run at once; the rest wait in order. Programs are not limited.
 * - A cancelled job takes its whole process group with it. What a finished job left running goes on.
 */
#include "agentd/toolhost/jobs.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "agentd/toolhost/child.h"
#include "agentd/toolhost/network.h"
#include "agentd/toolhost/wire.h"

enum { MAX_WORKERS = 64 };

typedef struct Job {
    TAILQ_ENTRY(Job) link;
    int fds[WIRE_FDS];
    int spare_readers[2]; /* of a program's output */
    Watch watch;
    Buf request;
    pid_t pid;
    bool is_method, is_held, answered, cancelled;
    uint64_t grace_ms;
    Timer grace;
} Job;

static TAILQ_HEAD(, Job) jobs = TAILQ_HEAD_INITIALIZER(jobs);
static size_t workers;
static bool holding;

typedef struct {
    int fd;
    Watch watch;
} Drain;

static void drain_ready(uint32_t events, void *user) {
    static char discarded[64 * KIB];
    Drain *drain = user;
    ssize_t got = read(drain->fd, discarded, sizeof discarded);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    watch_clear(&drain->watch);
    close(drain->fd);
    free(drain);
}

/* A server that a command left running would die of SIGPIPE at its next log line if nobody read its output.
 */
static void drain_start(int fd) {
    Drain *drain = xalloc(sizeof *drain);
    drain->fd = fd;
    watch_set(&drain->watch, fd, EPOLLIN, drain_ready, drain);
}

static void job_free(Job *job) {
    TAILQ_REMOVE(&jobs, job, link);
    watch_clear(&job->watch);
    timer_clear(&job->grace);
    for (size_t i = 0; i < WIRE_FDS; i++)
        fd_close(&job->fds[i]);
    for (size_t i = 0; i < COUNT(job->spare_readers); i++)
        if (job->spare_readers[i] >= 0)
            drain_start(job->spare_readers[i]);
    buf_clear(&job->request);
    free(job);
}

static void kill_job(void *user) {
    child_signal(((Job *)user)->pid, SIGKILL);
}

static void terminate_job(void *user) {
    Job *job = user;
    child_signal(job->pid, SIGTERM);
    timer_set(&job->grace, job->grace_ms, kill_job, job);
}

static void hung_up(uint32_t events, void *user) {
    Job *job = user;
    watch_clear(&job->watch);
    job->cancelled = true;
    if (!job->pid)
        job_free(job);
    else if (job->grace_ms)
        timer_set(&job->grace, job->grace_ms, terminate_job, job);
    else
        kill_job(job);
}

/* The job lasts until the daemon hangs up, by when it has read the output that it wants. */
static void answer(Job *job, const Error *err, const json_t *result) {
    AUTO_BUF line = {0};
    wire_add_reply(&line, err, result);
    error_free(wire_send_some(job->fds[WIRE_CONNECTION], &line, &(size_t){0}));
    job->answered = true;
    watch_set(&job->watch, job->fds[WIRE_CONNECTION], EPOLLRDHUP, hung_up, job);
}

static void start_workers(void) {
    Job *job;
    TAILQ_FOREACH(job, &jobs, link) {
        if (workers >= MAX_WORKERS)
            return;
        if (!job->is_method || job->is_held || job->pid || job->answered)
            continue;
        AUTO(Error) err = child_run_method(job->fds[WIRE_CONNECTION], job->fds + WIRE_STDIN, &job->pid);
        fd_close(&job->fds[WIRE_STDIN]);
        fd_close(&job->fds[WIRE_STDOUT]);
        if (err)
            answer(job, err, NULL);
        else
            workers++;
    }
}

static Error *start_program(Job *job) {
    AUTO(json_t) request = NULL;
    Error *err = json_parse(job->request.data, job->request.length, &request);
    if (!err)
        network_add_variables(request);
    err = err ?: child_run_program(request, job->fds + WIRE_STDIN, &job->pid);
    job->grace_ms = (uint64_t)jint(request, "grace_ms");
    for (size_t i = 0; i < COUNT(job->spare_readers); i++) {
        AUTO(char) pipe = xformat("/proc/self/fd/%d", job->fds[WIRE_STDOUT + i]);
        job->spare_readers[i] = open(pipe, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    for (size_t i = WIRE_STDIN; i < WIRE_FDS; i++)
        fd_close(&job->fds[i]);

    buf_clear(&job->request);
    return err;
}

static void request_arrived(uint32_t events, void *user) {
    Job *job = user;
    bool whole;
    AUTO(Error) err = wire_read_line(job->fds[WIRE_CONNECTION], &job->request, WIRE_LINE_LIMIT, &whole);
    if (!err && !whole)
        return;
    watch_set(&job->watch, job->fds[WIRE_CONNECTION], EPOLLRDHUP, hung_up, job);
    if (!err && (events & EPOLLRDHUP))
        return; /* cancelled before it began */
    err = err ?: start_program(job);
    if (err)
        answer(job, err, NULL);
}

static void begin(Job *job) {
    if (job->is_method)
        start_workers();
    else
        watch_set(&job->watch, job->fds[WIRE_CONNECTION], EPOLLIN | EPOLLRDHUP, request_arrived, job);
}

bool jobs_exist(void) {
    return !TAILQ_EMPTY(&jobs);
}

void jobs_hold(bool hold) {
    holding = hold;
    Job *job;
    TAILQ_FOREACH(job, &jobs, link)
        if (!hold && job->is_held && !job->answered) {
            job->is_held = false;
            begin(job);
        }
}

void jobs_open(const int *fds, size_t count, Error *refusal) {
    Job *job = xalloc(sizeof *job);
    *job = (Job){.is_method = count < WIRE_FDS, .is_held = holding, .spare_readers = {-1, -1}};
    for (size_t i = 0; i < WIRE_FDS; i++)
        job->fds[i] = i < count ? fds[i] : -1;
    TAILQ_INSERT_TAIL(&jobs, job, link);
    if (refusal) {
        answer(job, refusal, NULL);
        error_free(refusal);
        return;
    }
    watch_set(&job->watch, fds[WIRE_CONNECTION], EPOLLRDHUP, hung_up, job);
    if (!job->is_held)
        begin(job);
}

static void forget_child(Job *job) {
    workers -= job->is_method && job->pid;
    job->pid = 0;
    timer_clear(&job->grace);
}

static void job_exited(Job *job, int status) {
    if (job->cancelled)
        kill(-job->pid, SIGKILL); /* what it started goes with it */
    forget_child(job);
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (job->is_method) {
        /* A worker that did its job has sent the reply already, and only the first counts. */
        AUTO(Error) err = error_new(ERR_FAILED, "the tool's process ended early: %s",
                                    signal ? strsignal(signal) : "it failed");
        answer(job, err, NULL);
    } else {
        AUTO(json_t) result =
            signal ? json_pack("{s:i}", "signal", signal) : json_pack("{s:i}", "status", WEXITSTATUS(status));
        answer(job, NULL, result);
    }
}

void jobs_reap(void) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        Job *job;
        TAILQ_FOREACH(job, &jobs, link)
            if (job->pid == pid)
                job_exited(job, status);
    }
    start_workers();
}

void jobs_abort(const Error *why) {
    child_kill_all();
    Job *job;
    TAILQ_FOREACH(job, &jobs, link) {
        forget_child(job);
        if (!job->answered)
            answer(job, why, NULL);
    }
}
