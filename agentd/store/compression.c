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
    ZSTD_freeCDict(MOVE(codec->prepared));
    buf_clear(&codec->dictionary);
}

/* Indexing a dictionary costs several times what a small frame does, and one run's records come in bursts. */
static const ZSTD_CDict *prepare(Codec *codec, const Buf *dictionary) {
    Buf *last = &codec->dictionary;
    if (codec->prepared && last->length == dictionary->length &&
        memcmp(buf_text(last), buf_text(dictionary), last->length) == 0)
        return codec->prepared;
    buf_clear(last);
    buf_add(last, dictionary->data, dictionary->length);
    ZSTD_freeCDict(codec->prepared);
    codec->prepared = ZSTD_createCDict(last->data, last->length, LEVEL);
    abort_unless(codec->prepared);
    return codec->prepared;
}

void codec_compress(Codec *codec, const char *data, size_t length, const Buf *dictionary, Buf *out) {
    ZSTD_CCtx *context = codec->compressor = codec->compressor ?: ZSTD_createCCtx();
    abort_unless(context);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_refCDict(context, dictionary ? prepare(codec, dictionary) : NULL);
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
