/* The agent's SQLite file. One thread owns the only connection and commits in groups, so statements run in
 * the order they were given and many runs share one fsync. The tables are in schema.sql. */
#pragma once

#include "lib/base/base.h"

/* `on_change` runs after each commit, and when journal_fault() changes. */
MUST_USE Error *journal_open(const char *dir, Callback *on_change);
/* Commits what is queued. */
void journal_close(void);

/* `sql` is a string constant. `types` has a letter for each value that follows:
 *   s  text, or NULL      i  int64_t      f  double      j  a json_t *, stored as its text, or NULL
 * The values are copied. */

/* Queues a statement that cannot fail but for the disk, and returns its ticket. */
uint64_t journal_write(const char *sql, const char *types, ...);
/* A write waits up to 5 ms for others to share its sync, unless this says that something waits for it. */
void journal_hurry(void);
/* The highest ticket that is on disk. */
uint64_t journal_synced(void);

/* Runs a statement after those queued before it, and gives its rows as objects, once any change that it made
 * is on disk. A column whose name ends in "_json" is parsed, and loses that ending. */
Op *journal_query_start(Then then, const char *sql, const char *types, ...);

struct Database;
/* Calls a function of database.h on the journal's thread, between transactions, once what is queued is on
 * disk. */
Op *journal_call_start(Error *(*call)(struct Database *), Then then);
/* While it is held, what was queued before is committed and nothing that is queued after. */
void journal_hold(bool held);

/* Why nothing can be saved at present, or NULL. Queued writes are kept and tried again; a query that would
 * change something fails. */
const Error *journal_fault(void);
/* {journal_bytes, disk_free_bytes, disk_bytes}; the caller owns it. */
json_t *journal_sizes(void);
