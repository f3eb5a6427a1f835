/* One zstd frame, with its length and a checksum. zstd itself leaves as they are the blocks that it cannot
 * shrink. `dictionary`, unless NULL, is text that the frame may quote from, and must be the same both ways.
 */
#pragma once

#include "lib/base/base.h"

/* What one thread keeps between calls, as setting it up costs more than a small frame. It starts zeroed. */
typedef struct {
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
    Buf dictionary;                /* the last that it compressed with */
    struct ZSTD_CDict_s *prepared; /* from that */
} Codec;
void codec_clear(Codec *codec);

/* These append to `out`. */
void codec_compress(Codec *codec, const char *data, size_t length, const Buf *dictionary, Buf *out);
/* False if the frame is damaged, or holds more than `max_bytes`. */
MUST_USE bool codec_decompress(Codec *codec, const void *frame, size_t size, const Buf *dictionary,
                               size_t max_bytes, Buf *out);
