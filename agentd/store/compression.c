#include "agentd/store/compression.h"

#include <zstd.h>

enum { LEVEL = 3 };
/* A compressor that has grown past this would be much of an idle agent's memory. */
enum { KEPT_BYTES = 256 * 1024 };

void codec_clear(Codec *codec) {
    ZSTD_freeCCtx(MOVE(codec->compressor));
    ZSTD_freeDCtx(MOVE(codec->decompressor));
    ZSTD_freeCDict(MOVE(codec->dictionary));
    codec->dictionary_id = 0;
}

void codec_set_dictionary(Codec *codec, int64_t id, const Buf *text) {
    ZSTD_freeCDict(codec->dictionary);
    codec->dictionary = or_abort(ZSTD_createCDict(text->data, text->length, LEVEL));
    codec->dictionary_id = id;
}

void codec_compress(Codec *codec, const char *data, size_t length, bool uses_dictionary, Buf *out) {
    ZSTD_CCtx *context = codec->compressor = codec->compressor ?: or_abort(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_refCDict(context, uses_dictionary ? codec->dictionary : NULL);
    size_t room = ZSTD_compressBound(length);
    size_t size = ZSTD_compress2(context, buf_reserve(out, room), room, data, length);
    or_abort(ZSTD_isError(size) ? NULL : context); /* with that much room, only memory can run out */
    buf_resize(out, out->length + size);
    if (ZSTD_sizeof_CCtx(context) > KEPT_BYTES)
        ZSTD_freeCCtx(MOVE(codec->compressor));
}

bool codec_decompress(Codec *codec, const void *frame, size_t size, const Buf *dictionary, size_t max_bytes,
                      Buf *out) {
    unsigned long long length = ZSTD_getFrameContentSize(frame, size);
    if (length > max_bytes)
        return false;
    ZSTD_DCtx *context = codec->decompressor = codec->decompressor ?: or_abort(ZSTD_createDCtx());
    if (ZSTD_decompress_usingDict(context, buf_reserve(out, length), length, frame, size,
                                  dictionary ? dictionary->data : NULL,
                                  dictionary ? dictionary->length : 0) != length)
        return false;
    buf_resize(out, out->length + length);
    return true;
}
