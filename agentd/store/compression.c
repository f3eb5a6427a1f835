#include "agentd/store/compression.h"

#include <stdio.h>
#include <zstd.h>

enum { LEVEL = 3 };
/* A compressor that has grown past this would be much of an idle agent's memory. */
enum { KEPT_BYTES = 256 * 1024 };

/* As in alloc.h. */
static void abort_unless(bool has_memory) {
    if (has_memory)
        return;
    fputs("out of memory; raise the memory limit\n", stderr);
    abort();
}

void codec_clear(Codec *codec) {
    ZSTD_freeCCtx(MOVE(codec->compressor));
    ZSTD_freeDCtx(MOVE(codec->decompressor));
}

void codec_compress(Codec *codec, const char *data, size_t length, const Buf *dictionary, Buf *out) {
    ZSTD_CCtx *context = codec->compressor = codec->compressor ?: ZSTD_createCCtx();
    abort_unless(context);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    if (dictionary)
        ZSTD_CCtx_refPrefix(context, dictionary->data, dictionary->length);
    size_t room = ZSTD_compressBound(length);
    size_t size = ZSTD_compress2(context, buf_reserve(out, room), room, data, length);
    abort_unless(!ZSTD_isError(size)); /* with that much room, only memory can run out */
    buf_resize(out, out->length + size);
    if (ZSTD_sizeof_CCtx(context) > KEPT_BYTES)
        ZSTD_freeCCtx(MOVE(codec->compressor));
}

bool codec_decompress(Codec *codec, const void *frame, size_t size, const Buf *dictionary, size_t max_bytes,
                      Buf *out) {
    unsigned long long length = ZSTD_getFrameContentSize(frame, size);
    if (length > max_bytes)
        return false;
    ZSTD_DCtx *context = codec->decompressor = codec->decompressor ?: ZSTD_createDCtx();
    abort_unless(context);
    if (ZSTD_decompress_usingDict(context, buf_reserve(out, length), length, frame, size,
                                  dictionary ? dictionary->data : NULL,
                                  dictionary ? dictionary->length : 0) != length)
        return false;
    buf_resize(out, out->length + length);
    return true;
}
