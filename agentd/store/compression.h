/* One zstd frame, with its length and a checksum. zstd itself leaves as they are the blocks that it cannot
 * shrink. A dictionary is text that the frame may quote from, and must be the same both ways. */
#pragma once

#include "lib/base/base.h"

/* What one thread keeps between calls, as setting it up costs more than a small frame. It starts zeroed. */
typedef struct {
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
    struct ZSTD_CDict_s *dictionary; /* for compressing */
    int64_t dictionary_id;           /* the caller's name for it, or 0 */
} Codec;
void codec_clear(Codec *codec);

/* Indexing a dictionary costs several times what a small frame does, so the last one is kept. */
void codec_set_dictionary(Codec *codec, int64_t id, const Buf *text);

/* These append to `out`. */
void codec_compress(Codec *codec, const char *data, size_t length, bool uses_dictionary, Buf *out);
/* False if the frame is damaged, or holds more than `max_bytes`. `dictionary` may be NULL. */
MUST_USE bool codec_decompress(Codec *codec, const void *frame, size_t size, const Buf *dictionary,
                               size_t max_bytes, Buf *out);
