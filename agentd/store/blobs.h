/* Blobs: pieces of bytes, stored once by hash, compressed, and counted by reference. Private to agentd/store.
 */
#pragma once

#include "agentd/store/database.h"

/* Longer data is cut into several blobs, which bounds the memory that one takes to write, read or delete. */
#define BLOB_MAX_BYTES (128 * KIB)

/* Stores the bytes unless they are stored already, and counts one more use. Triggers count uses off again:
 * see run_schema.sql. */
MUST_USE Error *blob_add(Database *db, const char *data, size_t length, int64_t *id);
/* Appends its bytes to `out`. */
MUST_USE Error *blob_read(Database *db, int64_t id, Buf *out);
