#include "agentd/store/db_readers.h"

#include <pthread.h>

/* With two, one client's reading does not hold up the reads that runs need. */
enum { READERS = 2 };

typedef struct {
    DbReaders *readers;
    Database *db;
    pthread_t thread;
    bool has_thread;
} Reader;

struct DbReaders {
    DbReaderHooks hooks;
    Reader all[READERS];
    pthread_mutex_t lock;
    pthread_cond_t wake;
    Jobs queued;
    bool is_stopping;
};

/* NULL when it is time to stop. */
static Job *take_job(DbReaders *readers) {
    pthread_mutex_lock(&readers->lock);
    while (!readers->is_stopping && STAILQ_EMPTY(&readers->queued))
        pthread_cond_wait(&readers->wake, &readers->lock);
    Job *job = readers->is_stopping ? NULL : STAILQ_FIRST(&readers->queued);
    if (job)
        STAILQ_REMOVE_HEAD(&readers->queued, link);
    pthread_mutex_unlock(&readers->lock);
    return job;
}

static void *answer_reads(void *self) {
    Reader *reader = self;
    const DbReaderHooks *hooks = &reader->readers->hooks;
    for (Job *job; (job = take_job(reader->readers));) {
        job->err = database_begin_read(reader->db) ?: job_run(job, reader->db);
        if (database_end_read(reader->db))
            hooks->wake_writer(hooks->user);
        hooks->on_done(job, hooks->user);
        json_release_spares();
    }
    return NULL;
}

Error *db_readers_open(Database *writer, DbReaderHooks hooks, DbReaders **out) {
    DbReaders *readers = *out = xalloc(sizeof *readers);
    *readers =
        (DbReaders){.hooks = hooks, .lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&readers->queued);
    for (Reader *reader = readers->all; reader < readers->all + READERS; reader++) {
        reader->readers = readers;
        Error *err = database_open_reader(writer, &reader->db);
        if (err)
            return err;
        if ((errno = pthread_create(&reader->thread, NULL, answer_reads, reader)))
            return error_errno("start a thread");
        reader->has_thread = true;
    }
    return NULL;
}

void db_readers_add(DbReaders *readers, Job *job) {
    pthread_mutex_lock(&readers->lock);
    STAILQ_INSERT_TAIL(&readers->queued, job, link);
    pthread_mutex_unlock(&readers->lock);
    pthread_cond_signal(&readers->wake);
}

void db_readers_stop(DbReaders *readers) {
    if (!readers)
        return;
    pthread_mutex_lock(&readers->lock);
    readers->is_stopping = true;
    pthread_mutex_unlock(&readers->lock);
    pthread_cond_broadcast(&readers->wake);
    for (Reader *reader = readers->all; reader < readers->all + READERS; reader++) {
        if (reader->has_thread)
            pthread_join(reader->thread, NULL);
        database_close(reader->db);
    }
}

void db_readers_free(DbReaders *readers, Jobs *left) {
    if (readers)
        STAILQ_CONCAT(left, &readers->queued);
    free(readers);
}
