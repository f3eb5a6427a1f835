/* Each blob is one zstd frame, with its length and a checksum. zstd itself leaves as they are the blocks that
 * it cannot shrink. */
#include "agentd/store/blobs.h"

#include <sodium.h>
#include <sqlite3.h>
#include <zstd.h>

enum { LEVEL = 3 };

DEFINE_AUTO(ZSTD_CCtx, ZSTD_freeCCtx)

/* The context is not kept, as it would be most of an idle agent's memory. */
static Error *compress(const char *data, size_t length, Buf *out) {
    AUTO(ZSTD_CCtx) context = ZSTD_createCCtx();
    if (!context)
        return error_new(ERR_STORAGE, "out of memory");
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t room = ZSTD_compressBound(length);
    size_t size = ZSTD_compress2(context, buf_reserve(out, room), room, data, length);
    if (ZSTD_isError(size))
        return error_new(ERR_STORAGE, "compress: %s", ZSTD_getErrorName(size));
    buf_resize(out, size);
    return NULL;
}

Error *blob_add(Database *db, const char *data, size_t length, int64_t *id) {
    unsigned char hash[crypto_generichash_BYTES];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)data, length, NULL, 0);
    Rows found = database_select(db, "SELECT id FROM blobs WHERE hash = ?", "b", hash, sizeof hash);
    *id = rows_next(&found) ? sqlite3_column_int64(found.row, 0) : 0;
    Error *err = rows_end(&found);
    if (err || *id)
        return err ?: database_query(db, NULL, "UPDATE blobs SET uses = uses + 1 WHERE id = ?", "i", *id);
    AUTO_BUF frame = {0};
    err = compress(data, length, &frame)
              ?: database_query(db, NULL, "INSERT INTO blobs (hash, uses) VALUES (?, 1)", "b", hash,
                                sizeof hash);
    *id = database_last_id(db);
    return err
               ?: database_query(db, NULL, "INSERT INTO blob_data VALUES (?, ?)", "ib", *id, frame.data,
                                 frame.length);
}

static bool decompress(const void *frame, size_t size, Buf *out) {
    unsigned long long length = ZSTD_getFrameContentSize(frame, size);
    if (length > BLOB_MAX_BYTES || ZSTD_decompress(buf_reserve(out, length), length, frame, size) != length)
        return false;
    buf_resize(out, out->length + length);
    return true;
}

Error *blob_read(Database *db, int64_t id, Buf *out) {
    Rows found = database_select(db, "SELECT data FROM blob_data WHERE id = ?", "i", id);
    const void *frame = rows_next(&found) ? sqlite3_column_blob(found.row, 0) : NULL;
    bool is_read = frame && decompress(frame, (size_t)sqlite3_column_bytes(found.row, 0), out);
    return rows_end(&found) ?: is_read ? NULL : database_unreadable(db);
}
