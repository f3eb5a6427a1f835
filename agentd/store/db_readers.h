/* The threads that answer a DbQueue's reads, each on a connection of its own. */
#pragma once

#include "agentd/store/db_job.h"

typedef struct DbReaders DbReaders;

/* They may be called on any thread. */
typedef struct {
    void (*on_done)(Job *job, void *user);    /* takes the job */
    void (*on_refused)(Job *job, void *user); /* likewise, when no reader could be started for it */
    Callback *wake_writer;                    /* so that it calls database_checkpoint_if_due() */
    void *user;
} DbReaderHooks;

/* Call it before `writer` goes to its own thread. It starts no reader yet. */
DbReaders *db_readers_new(Database *writer, DbReaderHooks hooks);
/* From any thread. Takes the job. */
void db_readers_add(DbReaders *readers, Job *job);
/* Ends the readers that are idle. */
void db_readers_trim(DbReaders *readers);
/* Waits for the reads in progress, and starts no more. The writer's thread must still run. Accepts NULL. */
void db_readers_stop(DbReaders *readers);
/* Once it has stopped. Adds the jobs that never ran to `left`. Accepts NULL. */
void db_readers_free(DbReaders *readers, Jobs *left);
