/* No context is kept between calls, as one would be most of an idle agent's own memory. */
#include "agentd/store/compression.h"

#include <stdio.h>
#include <zstd.h>

enum { LEVEL = 3 };

DEFINE_AUTO(ZSTD_CCtx, ZSTD_freeCCtx)
DEFINE_AUTO(ZSTD_DCtx, ZSTD_freeDCtx)

/* As in alloc.h. */
static void abort_unless(bool has_memory) {
    if (has_memory)
        return;
    fputs("out of memory; raise the memory limit\n", stderr);
    abort();
}

void compress_frame(const char *data, size_t length, const Buf *dictionary, Buf *out) {
    AUTO(ZSTD_CCtx) context = ZSTD_createCCtx();
    abort_unless(context);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    if (dictionary)
        ZSTD_CCtx_refPrefix(context, dictionary->data, dictionary->length);
    size_t room = ZSTD_compressBound(length);
    size_t size = ZSTD_compress2(context, buf_reserve(out, room), room, data, length);
    abort_unless(!ZSTD_isError(size)); /* with that much room, only memory can run out */
    buf_resize(out, out->length + size);
}

bool decompress_frame(const void *frame, size_t size, const Buf *dictionary, size_t max_bytes, Buf *out) {
    unsigned long long length = ZSTD_getFrameContentSize(frame, size);
    if (length > max_bytes)
        return false;
    AUTO(ZSTD_DCtx) context = ZSTD_createDCtx();
    abort_unless(context);
    if (ZSTD_decompress_usingDict(context, buf_reserve(out, length), length, frame, size,
                                  dictionary ? dictionary->data : NULL,
                                  dictionary ? dictionary->length : 0) != length)
        return false;
    buf_resize(out, out->length + length);
    return true;
}
