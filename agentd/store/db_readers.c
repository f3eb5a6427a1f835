/* Invariants:
 * - A reader's thread and connection exist only from the first read that needs them to the next
 *   db_readers_trim(). All of its memory goes with them, even what malloc() caches for each thread.
 * - No read fails for lack of a thread or a descriptor: it is handed back, for the writer to answer.
 * - Only the loop joins a thread. Until it has, that reader's place stays taken. */
#include "agentd/store/db_readers.h"

#include <pthread.h>

#include "lib/base/memory_cap.h"

/* With two, one client's reading does not hold up the reads that runs need. */
enum { READERS = 2 };

typedef enum { READER_ABSENT, READER_IDLE, READER_BUSY, READER_LEAVING } ReaderState;

typedef struct {
    DbReaders *readers;
    pthread_t thread;
    ReaderState state;
} Reader;

struct DbReaders {
    Database *writer;
    DbReaderHooks hooks;
    pthread_mutex_t lock; /* of the rest */
    pthread_cond_t wake;
    Reader all[READERS];
    Jobs queued;
    size_t queued_count;
    bool is_stopping;
};

#define EACH_READER(readers, reader)                                                                         \
    for (Reader *reader = (readers)->all; reader < (readers)->all + READERS; reader++)

static Job *dequeue(DbReaders *readers) {
    Job *job = STAILQ_FIRST(&readers->queued);
    STAILQ_REMOVE_HEAD(&readers->queued, link);
    readers->queued_count--;
    return job;
}

/* NULL when it is time to leave. */
static Job *take_job(Reader *reader) {
    DbReaders *readers = reader->readers;
    Job *job = NULL;
    pthread_mutex_lock(&readers->lock);
    while (reader->state == READER_IDLE && !readers->queued_count)
        pthread_cond_wait(&readers->wake, &readers->lock);
    if (reader->state == READER_IDLE) {
        reader->state = READER_BUSY;
        job = dequeue(readers);
    }
    pthread_mutex_unlock(&readers->lock);
    return job;
}

static void become_idle(Reader *reader) {
    pthread_mutex_lock(&reader->readers->lock);
    if (reader->state == READER_BUSY)
        reader->state = READER_IDLE;
    pthread_mutex_unlock(&reader->readers->lock);
}

/* Gives its arena. */
static void *answer_reads(void *self) {
    Reader *reader = self;
    const DbReaderHooks *hooks = &reader->readers->hooks;
    Database *db = NULL;
    for (Job *job; (job = take_job(reader));) {
        if (!db)
            error_free(database_open_reader(reader->readers->writer, &db));
        if (db) {
            job->err = database_begin_read(db) ?: job_run(job, db);
            if (database_end_read(db))
                hooks->wake_writer(hooks->user);
        }
        become_idle(reader); /* first, or the read that follows this one would start another thread */
        (db ? hooks->on_done : hooks->on_refused)(job, hooks->user);
        json_release_spares();
    }
    database_close(db);
    return memory_thread_arena();
}

static size_t count_in_state(DbReaders *readers, ReaderState state) {
    size_t count = 0;
    EACH_READER(readers, reader)
    count += reader->state == state;
    return count;
}

/* Under the lock: sees that the queued jobs will be taken. */
static void find_threads(DbReaders *readers) {
    if (readers->is_stopping)
        return;
    EACH_READER(readers, reader)
    if (reader->state == READER_ABSENT && count_in_state(readers, READER_IDLE) < readers->queued_count &&
        pthread_create(&reader->thread, NULL, answer_reads, reader) == 0)
        reader->state = READER_IDLE;
    while (readers->queued_count && count_in_state(readers, READER_ABSENT) == READERS)
        readers->hooks.on_refused(dequeue(readers), readers->hooks.user);
}

DbReaders *db_readers_new(Database *writer, DbReaderHooks hooks) {
    DbReaders *readers = xalloc(sizeof *readers);
    *readers = (DbReaders){.writer = writer,
                           .hooks = hooks,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .wake = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&readers->queued);
    EACH_READER(readers, reader)
    reader->readers = readers;
    database_allow_readers(writer);
    return readers;
}

void db_readers_add(DbReaders *readers, Job *job) {
    pthread_mutex_lock(&readers->lock);
    STAILQ_INSERT_TAIL(&readers->queued, job, link);
    readers->queued_count++;
    find_threads(readers);
    pthread_mutex_unlock(&readers->lock);
    pthread_cond_signal(&readers->wake);
}

static void dismiss(Reader *reader) {
    DbReaders *readers = reader->readers;
    pthread_mutex_lock(&readers->lock);
    bool leaves = readers->is_stopping ? reader->state != READER_ABSENT
                                       : reader->state == READER_IDLE && !readers->queued_count;
    if (leaves)
        reader->state = READER_LEAVING;
    pthread_mutex_unlock(&readers->lock);
    if (!leaves)
        return;
    pthread_cond_broadcast(&readers->wake);
    void *arena = NULL;
    pthread_join(reader->thread, &arena);
    memory_trim_arena(arena);
    pthread_mutex_lock(&readers->lock);
    reader->state = READER_ABSENT;
    find_threads(readers);
    pthread_mutex_unlock(&readers->lock);
}

void db_readers_trim(DbReaders *readers) {
    EACH_READER(readers, reader)
    dismiss(reader);
}

void db_readers_stop(DbReaders *readers) {
    if (!readers)
        return;
    pthread_mutex_lock(&readers->lock);
    readers->is_stopping = true;
    pthread_mutex_unlock(&readers->lock);
    db_readers_trim(readers);
}

void db_readers_free(DbReaders *readers, Jobs *left) {
    if (readers)
        STAILQ_CONCAT(left, &readers->queued);
    free(readers);
}
