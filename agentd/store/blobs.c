#include "agentd/store/blobs.h"

#include <sodium.h>
#include <sqlite3.h>

Error *blob_add(Database *db, const char *data, size_t length, int64_t *id) {
    unsigned char hash[crypto_generichash_BYTES];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)data, length, NULL, 0);
    Rows found = database_select(db, "SELECT id FROM blobs WHERE hash = ?", "b", hash, sizeof hash);
    *id = rows_next(&found) ? sqlite3_column_int64(found.row, 0) : 0;
    Error *err = rows_end(&found);
    if (err || *id)
        return err ?: database_query(db, NULL, "UPDATE blobs SET uses = uses + 1 WHERE id = ?", "i", *id);
    AUTO_BUF frame = {0};
    codec_compress(database_codec(db), data, length, false, &frame);
    err = database_query(db, NULL, "INSERT INTO blobs (hash, uses) VALUES (?, 1)", "b", hash, sizeof hash);
    *id = database_last_id(db);
    return err
               ?: database_query(db, NULL, "INSERT INTO blob_data VALUES (?, ?)", "ib", *id, frame.data,
                                 frame.length);
}

Error *blob_read(Database *db, int64_t id, Buf *out) {
    Rows found = database_select(db, "SELECT data FROM blob_data WHERE id = ?", "i", id);
    const void *frame = rows_next(&found) ? sqlite3_column_blob(found.row, 0) : NULL;
    bool is_read =
        frame && codec_decompress(database_codec(db), frame, (size_t)sqlite3_column_bytes(found.row, 0), NULL,
                                  BLOB_MAX_BYTES, out);
    Error *err = rows_end(&found);
    return err || is_read ? err : database_unreadable(db);
}
