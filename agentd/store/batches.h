/* A change that is too large for one transaction, made in small ones between the commits of runs. What it
 * deletes is overwritten, and the file shrinks as it goes. Private to agentd/store. */
#pragma once

#include "agentd/store/internal.h"

/* How much one batch should take on. */
enum { BATCH_BYTES = 256 * 1024, BATCH_ROWS = 256 };

/* Runs on the commit thread, between transactions, and makes its changes through batch_commit(). It is called
 * again after a failure for lack of space, so it must move on only once they are committed. */
typedef Error *NextBatch(Database *db, void *user, bool *is_done);

/* Calls `next` until it is done. `user` must outlive the Op. With `empties_log`, it ends by emptying the
 * write-ahead log, which has earlier versions of pages; after that, no file holds what was deleted. */
Op *batches_start(Store *store, DbQueue *file, NextBatch *next, void *user, bool empties_log, Then then);

/* Runs `change` in a transaction; twice, if the first is rolled back. */
MUST_USE Error *batch_commit(Database *db, DbCall *change, void *user);
