#include "agentd/store/journal.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "agentd/store/damage.h"
#include "agentd/store/database.h"
#include "agentd/store/journal_files.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/spec/journal.h"

enum { RETRY_MS = 500, GATHER_MS = 5 };
/* The file is checked in pieces, so that neither start-up nor a commit waits longer for a large one. */
enum { PAGES_AT_START = 4096, PAGES_AT_ONCE = 256, CHECK_PAUSE_MS = 2 };

typedef struct Query Query;

typedef struct Job {
    STAILQ_ENTRY(Job) link;
    Statement statement;
    uint64_t ticket; /* 0 for a query */
    Query *query;    /* the loop's alone; NULL once the query is cancelled */
    Error *(*call)(void);
    json_t *rows;
    Error *err;
} Job;
typedef STAILQ_HEAD(Jobs, Job) Jobs;

struct Query {
    Op op;
    Job *job;
};

/* The loop's side. */
static struct {
    char *dir, *path;
    Callback *on_change;
    Jobs gathered;
    uint64_t tickets, synced;
    bool is_held;
    Error *fault, *damage;
    bool is_new, has_started, is_unusable; /* see damage.h */
    Soon hand_over;
    uint64_t gathered_at_ms; /* when the first of them was */
    Timer gathering, retry, checking;
    Watch watch;
    pthread_t thread;
    bool has_thread;
} journal = {.gathered = STAILQ_HEAD_INITIALIZER(journal.gathered)};

/* Between the loop and the thread. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int done_fd;
    Jobs queued, done;
    bool has_work, closing;
    Error *fault;
    uint32_t checked_page; /* 0 once all are. The loop reads it only between two pieces of the check. */
} shared = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .done_fd = -1,
    .wake = PTHREAD_COND_INITIALIZER,
    .queued = STAILQ_HEAD_INITIALIZER(shared.queued),
    .done = STAILQ_HEAD_INITIALIZER(shared.done),
};

static void job_free(Job *job) {
    buf_clear(&job->statement.values);
    json_decref(job->rows);
    error_free(job->err);
    free(job);
}

/* Trying it again would hold up every run for ever, and leaving it out would falsify one. Nothing outside has
 * come to depend on it, so the daemon starts again from what is on disk. */
static void give_up_on_write(const Job *job, const Error *err) {
    fprintf(stderr, "the journal refused \"%s\": %s\n", job->statement.sql, err->message);
    _exit(EXIT_FAILURE);
}

/* A query's own error is its answer; the disk's fails the whole batch. */
static Error *commit(Jobs *batch) {
    Error *err = database_begin();
    for (Job *job = STAILQ_FIRST(batch); job && !err; job = STAILQ_NEXT(job, link)) {
        err = database_run(&job->statement, job->ticket ? NULL : &job->rows);
        if (!err || err->kind == ERR_STORAGE)
            continue;
        if (job->ticket)
            give_up_on_write(job, err);
        job->err = MOVE(err);
    }
    err = err ?: database_commit();
    if (!err)
        return NULL;
    database_roll_back();
    return text_is(err->code, JOURNAL_DAMAGED) ? err : error_wrap(err, "the journal cannot be written");
}

/* Answers the queries of a failed batch from what is on disk, and leaves its writes in it. */
static void answer_queries(Jobs *batch, const Error *fault, Jobs *done) {
    Jobs writes = STAILQ_HEAD_INITIALIZER(writes);
    for (Job *job; (job = STAILQ_FIRST(batch));) {
        STAILQ_REMOVE_HEAD(batch, link);
        STAILQ_INSERT_TAIL(job->ticket ? &writes : done, job, link);
        if (job->ticket)
            continue;
        json_decref(MOVE(job->rows));
        error_free(job->err);
        job->err = database_only_reads(&job->statement) ? database_run(&job->statement, &job->rows)
                                                        : error_copy(fault);
    }
    STAILQ_CONCAT(batch, &writes);
}

static void *commit_batches(void *unused) {
    Jobs batch = STAILQ_HEAD_INITIALIZER(batch);
    for (bool closing = false; !closing;) {
        pthread_mutex_lock(&shared.lock);
        while (!shared.has_work)
            pthread_cond_wait(&shared.wake, &shared.lock);
        shared.has_work = false;
        closing = shared.closing;
        STAILQ_CONCAT(&batch, &shared.queued);
        pthread_mutex_unlock(&shared.lock);

        Jobs done = STAILQ_HEAD_INITIALIZER(done);
        Error *fault = commit(&batch);
        if (fault)
            answer_queries(&batch, fault, &done);
        if (!fault || closing)
            STAILQ_CONCAT(&done, &batch);
        for (Job *job = STAILQ_FIRST(&done); job; job = STAILQ_NEXT(job, link))
            if (job->call && !job->err)
                job->err = job->call() ?: error_copy(fault);
        if (STAILQ_EMPTY(&batch))
            error_free(MOVE(fault));

        pthread_mutex_lock(&shared.lock);
        STAILQ_CONCAT(&shared.done, &done);
        error_free(shared.fault);
        shared.fault = fault;
        pthread_mutex_unlock(&shared.lock);
        eventfd_write(shared.done_fd, 1);
    }
    return NULL;
}

static void hand_over(void *closing) {
    if (journal.is_held && !closing)
        return;
    pthread_mutex_lock(&shared.lock);
    STAILQ_CONCAT(&shared.queued, &journal.gathered);
    shared.has_work = true;
    shared.closing = closing;
    pthread_mutex_unlock(&shared.lock);
    pthread_cond_signal(&shared.wake);
}

static bool note_damage(const Error *err) {
    if (!err || !text_is(err->code, JOURNAL_DAMAGED))
        return false;
    if (!journal.damage) {
        log_error(NULL, "%s; try %s", err->message, err->remedy);
        journal.damage = error_copy(err);
        journal.damage->kind = ERR_STORAGE;
    }
    return true;
}

/* Takes `fault`. */
static void note_fault(Error *fault) {
    note_damage(fault);
    if (fault && !journal.fault)
        log_error(NULL, "%s", fault->message);
    if (!fault && journal.fault)
        log_info(NULL, "the journal can be written again");
    error_free(journal.fault);
    journal.fault = fault;
    if (fault && !journal.is_unusable)
        timer_set(&journal.retry, RETRY_MS, hand_over, NULL);
}

static void collect(uint32_t events, void *unused) {
    eventfd_read(shared.done_fd, &(eventfd_t){0});
    Jobs done = STAILQ_HEAD_INITIALIZER(done);
    pthread_mutex_lock(&shared.lock);
    STAILQ_CONCAT(&done, &shared.done);
    Error *fault = error_copy(shared.fault);
    pthread_mutex_unlock(&shared.lock);

    note_fault(fault);
    for (Job *job = STAILQ_FIRST(&done), *next; job; job = next) {
        next = STAILQ_NEXT(job, link);
        journal.synced = MAX(journal.synced, job->ticket);
        if (note_damage(job->err) && !journal.has_started) {
            journal.is_unusable = true;
            error_free(MOVE(job->err));
        }
        if (job->query) {
            job->query->job = NULL;
            op_finish(&job->query->op, MOVE(job->err), MOVE(job->rows));
        }
        job_free(job);
    }
    journal.on_change(NULL);
}

void journal_hurry(void) {
    soon_set_last(&journal.hand_over, hand_over, NULL); /* what one callback writes is committed together */
}

/* A hurry leaves the timer running, which is cheaper than stopping it; so it may find only newer writes. */
static void check_gathered(void *unused) {
    uint64_t age_ms = clock_monotonic_ms() - journal.gathered_at_ms;
    timer_clear(&journal.gathering);
    if (STAILQ_EMPTY(&journal.gathered))
        return;
    if (age_ms < GATHER_MS)
        timer_set(&journal.gathering, GATHER_MS - age_ms, check_gathered, NULL);
    else
        hand_over(NULL);
}

static Job *queue_job(const char *sql, const char *types, va_list values) {
    Job *job = xalloc(sizeof *job);
    statement_pack(&job->statement, sql, types, values);
    if (STAILQ_EMPTY(&journal.gathered))
        journal.gathered_at_ms = clock_monotonic_ms();
    STAILQ_INSERT_TAIL(&journal.gathered, job, link);
    if (!journal.gathering.source)
        timer_set(&journal.gathering, GATHER_MS, check_gathered, NULL);
    return job;
}

uint64_t journal_write(const char *sql, const char *types, ...) {
    if (journal.is_unusable)
        return ++journal.tickets;
    va_list values;
    va_start(values, types);
    Job *job = queue_job(sql, types, values);
    va_end(values);
    return job->ticket = ++journal.tickets;
}

static void query_clear(void *self) {
    Query *query = self;
    if (query->job)
        query->job->query = NULL;
}

Op *journal_query_start(Then then, const char *sql, const char *types, ...) {
    static const OpType type = {.size = sizeof(Query), .clear = query_clear};
    Query *query = op_new(&type, then);
    if (journal.is_unusable) {
        op_finish(&query->op, journal.has_started ? error_copy(journal.damage) : NULL, NULL);
        return &query->op;
    }
    va_list values;
    va_start(values, types);
    query->job = queue_job(sql, types, values);
    va_end(values);
    query->job->query = query;
    journal_hurry();
    return &query->op;
}

Op *journal_call_start(Error *(*call)(void), Then then) {
    Query *query = (Query *)journal_query_start(then, "SELECT 1", "");
    if (query->job)
        query->job->call = call;
    return &query->op;
}

static Error *check_piece(void) {
    return database_check_pages(&shared.checked_page, PAGES_AT_ONCE);
}

static void check_next_piece(void *unused);

static void piece_checked(Error *err, json_t *rows, void *unused) {
    json_decref(rows);
    if (shared.checked_page && !journal.damage)
        timer_set(&journal.checking, err ? RETRY_MS : CHECK_PAUSE_MS, check_next_piece, NULL);
    error_free(err);
}

static void check_next_piece(void *unused) {
    timer_clear(&journal.checking);
    journal_call_start(check_piece, (Then){.done = piece_checked});
}

void journal_end_start_up(void) {
    journal.has_started = true;
    piece_checked(NULL, NULL, NULL);
}

const Error *journal_damage(void) {
    return journal.damage;
}

bool journal_is_new(void) {
    return journal.is_new;
}

Error *journal_set_aside(void) {
    if (!journal.damage)
        return error_new(ERR_CONFLICT, "its journal is not damaged");
    journal.is_unusable = true;
    return journal_files_set_aside(journal.dir);
}

void journal_hold(bool held) {
    journal.is_held = false;
    hand_over(NULL);
    journal.is_held = held;
}

uint64_t journal_synced(void) {
    return journal.synced;
}

const Error *journal_fault(void) {
    return journal.is_unusable ? journal.damage : journal.fault;
}

static json_int_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

json_t *journal_sizes(void) {
    AUTO(char) log_path = xformat("%s-wal", journal.path);
    struct statvfs disk = {0};
    statvfs(journal.dir, &disk);
    return json_pack("{s:I, s:I, s:I}", "journal_bytes", size_of(journal.path) + size_of(log_path),
                     "disk_free_bytes", (json_int_t)disk.f_bavail * (json_int_t)disk.f_frsize, "disk_bytes",
                     (json_int_t)disk.f_blocks * (json_int_t)disk.f_frsize);
}

Error *journal_open(const char *dir, Callback *on_change) {
    journal.dir = xstrdup(dir);
    journal.path = path_join(dir, JOURNAL_FILE);
    journal.on_change = on_change;
    AUTO(Error) err = journal_files_open(dir, &journal.is_new);
    journal.is_unusable = note_damage(err);
    if (err)
        return journal.is_unusable ? NULL : error_wrap(MOVE(err), "open the journal %s", journal.path);
    err = database_check_pages(&shared.checked_page, PAGES_AT_START);
    note_damage(err);
    shared.done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    watch_set(&journal.watch, shared.done_fd, EPOLLIN, collect, NULL);
    errno = pthread_create(&journal.thread, NULL, commit_batches, NULL);
    journal.has_thread = !errno;
    return errno ? error_errno("start the journal's thread") : NULL;
}

void journal_close(void) {
    soon_clear(&journal.hand_over);
    timer_clear(&journal.gathering);
    timer_clear(&journal.retry);
    timer_clear(&journal.checking);
    hand_over(&journal);
    if (journal.has_thread)
        pthread_join(journal.thread, NULL);
    for (Job *job; (job = STAILQ_FIRST(&shared.done));) {
        STAILQ_REMOVE_HEAD(&shared.done, link);
        job_free(job);
    }
    watch_clear(&journal.watch);
    fd_close(&shared.done_fd);
    database_close();
    free(MOVE(journal.path));
    free(MOVE(journal.dir));
}
