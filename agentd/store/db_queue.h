/* A database behind a queue of statements, which a thread of its own runs in order and commits in groups, so
 * that many runs share one fsync. Reads go to other threads. Private to agentd/store; only the loop's thread
 * calls these. */
#pragma once

#include "agentd/store/database.h"

typedef struct DbQueue DbQueue;

/* Damage is not an error here: see db_queue_damage(). `on_change` (or NULL) runs after each commit, and when
 * the fault changes. The caller closes `*out` even on failure. */
MUST_USE Error *db_queue_open(const Schema *schema, const char *dir, Callback *on_change, void *user,
                              DbQueue **out);
/* The connection, for use until db_queue_run(). NULL if the file is too damaged to open. */
Database *db_queue_database(DbQueue *queue);
/* Refuses all statements from now on, because of `why`, which is taken. */
void db_queue_disable(DbQueue *queue, Error *why);
/* Starts the commit thread. */
MUST_USE Error *db_queue_run(DbQueue *queue);
/* Commits what is queued. Accepts NULL. */
void db_queue_close(DbQueue *queue);

/* `sql` and `types` are as in database.h. */

/* Queues a statement that cannot fail but for the disk, and returns its ticket. It waits up to 5 ms for
 * others to share its commit. */
uint64_t db_queue_write(DbQueue *queue, const char *sql, const char *types, ...);
/* The same, for a copy of what is safe elsewhere. It costs no fsync, so it outlasts a crash of the daemon but
 * perhaps not a power cut; and it is dropped if damage stops commits. The schema must allow for it. */
void db_queue_write_unsynced(DbQueue *queue, const char *sql, const char *types, ...);

/* Several statements, as a function that runs on one of the queue's threads, inside a transaction. */
typedef struct {
    /* `result` is NULL for a write, which may be rolled back and run again. */
    Error *(*run)(Database *db, void *data, json_t **result);
    void (*free)(void *data); /* on the loop */
} DbWork;
/* As db_queue_write(). Takes `data`. */
uint64_t db_queue_write_work(DbQueue *queue, const DbWork *work, void *data);

/* Commits at the end of this turn of the loop. */
void db_queue_flush(DbQueue *queue);
/* The highest ticket that is on disk. */
uint64_t db_queue_synced(const DbQueue *queue);

/* How a query's rows become its result. `decode` runs on the loop, unless the query failed or was cancelled.
 */
typedef struct Decoder {
    json_t *(*decode)(const json_t *rows, const struct Decoder *decoder);
    void (*visit)(void); /* the caller's function, which `decode` casts back to its type */
    void *target;        /* the user of `visit`, or a struct to fill */
} Decoder;
#define VISITOR(decode, visit, then) ((Decoder){(decode), (void (*)(void))(visit), (then).user})
/* These give nothing, the rows as they are, an array of each row's first column, and that of the first row.
 */
extern const Decoder as_nothing, as_rows, as_values, as_value;

/* Runs a statement after those queued before it, and answers once any change that it made is on disk. Commits
 * wait for it, so it is for changes and for looking up a row or two. */
Op *db_queue_query_start(DbQueue *queue, Decoder decoder, Then then, const char *sql, const char *types, ...);
/* The same for a statement that only reads, on a reader's thread. It sees all that was queued before it, and
 * perhaps later commits too. Reads end in any order. The write-ahead log grows while one lasts, so page long
 * ones. */
Op *db_queue_read_start(DbQueue *queue, Decoder decoder, Then then, const char *sql, const char *types, ...);
/* Likewise. Takes `data`. The decoder gets the work's result in place of rows. */
Op *db_queue_read_work_start(DbQueue *queue, const DbWork *work, void *data, Decoder decoder, Then then);
/* Ends when all that was queued before is on disk, and fails if the disk refuses that for now. */
Op *db_queue_sync_start(DbQueue *queue, Then then);

typedef Error *DbCall(Database *db, void *user);
/* Calls a function on the commit thread, between transactions, once what is queued has been committed or
 * refused by the disk. It gives the function's error. Even if it is cancelled, it ends only after the
 * function. */
Op *db_queue_call_start(DbQueue *queue, DbCall *call, void *user, Then then);
/* While it is held, what was queued before is committed and nothing that is queued after. */
void db_queue_hold(DbQueue *queue, bool held);

/* As their namesakes in store.h, for one file. */
const Error *db_queue_fault(const DbQueue *queue);
const Error *db_queue_damage(const DbQueue *queue);
bool db_queue_is_new(const DbQueue *queue);
void db_queue_end_start_up(DbQueue *queue);
void db_queue_trim_soon(DbQueue *queue);
MUST_USE Error *db_queue_set_aside(DbQueue *queue);
/* Of the file and its write-ahead log. */
int64_t db_queue_bytes(const DbQueue *queue);
