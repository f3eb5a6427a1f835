/* A database behind a queue of statements, which a thread of its own runs in order and commits in groups, so
 * that many runs share one fsync. Private to agentd/store; only the loop's thread calls these. */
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
/* Starts the thread. */
MUST_USE Error *db_queue_run(DbQueue *queue);
/* Commits what is queued. Accepts NULL. */
void db_queue_close(DbQueue *queue);

/* `sql` and `types` are as in database.h. */

/* Queues a statement that cannot fail but for the disk, and returns its ticket. It waits up to 5 ms for
 * others to share its commit. */
uint64_t db_queue_write(DbQueue *queue, const char *sql, const char *types, ...);
/* The same, for a copy of what is safe elsewhere. It costs no fsync, so it outlasts a crash of the daemon but
 * perhaps not a power cut; and it is dropped if damage stops commits. */
void db_queue_write_unsynced(DbQueue *queue, const char *sql, const char *types, ...);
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

/* Runs a statement after those queued before it, and answers once any change that it made is on disk. */
Op *db_queue_query_start(DbQueue *queue, Decoder decoder, Then then, const char *sql, const char *types, ...);
/* Ends when all that was queued before is on disk, and fails if the disk refuses that for now. */
Op *db_queue_sync_start(DbQueue *queue, Then then);
/* Calls a function on the queue's thread, between transactions, once what is queued is on disk. */
Op *db_queue_call_start(DbQueue *queue, Error *(*call)(Database *db), Then then);
/* While it is held, what was queued before is committed and nothing that is queued after. */
void db_queue_hold(DbQueue *queue, bool held);

/* As their namesakes in store.h, for one file. */
const Error *db_queue_fault(const DbQueue *queue);
const Error *db_queue_damage(const DbQueue *queue);
bool db_queue_is_new(const DbQueue *queue);
void db_queue_end_start_up(DbQueue *queue);
MUST_USE Error *db_queue_set_aside(DbQueue *queue);
/* Of the file and its write-ahead log. */
int64_t db_queue_bytes(const DbQueue *queue);
