/* The threads that answer a DbQueue's reads, each on a connection of its own. */
#pragma once

#include "agentd/store/db_job.h"

typedef struct DbReaders DbReaders;

/* Both are called on a reader's thread. */
typedef struct {
    void (*on_done)(Job *job, void *user); /* takes the job */
    Callback *wake_writer;                 /* so that it calls database_checkpoint_if_due() */
    void *user;
} DbReaderHooks;

/* Call it before `writer` goes to its own thread. The caller frees `*out` even on failure. */
MUST_USE Error *db_readers_open(Database *writer, DbReaderHooks hooks, DbReaders **out);
/* From any thread. Takes the job. */
void db_readers_add(DbReaders *readers, Job *job);
/* Waits for the reads in progress, and starts no more. The writer's thread must still run. Accepts NULL. */
void db_readers_stop(DbReaders *readers);
/* Once it has stopped. Adds the jobs that never ran to `left`. Accepts NULL. */
void db_readers_free(DbReaders *readers, Jobs *left);
