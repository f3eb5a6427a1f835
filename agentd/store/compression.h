/* One zstd frame, with its length and a checksum. zstd itself leaves as they are the blocks that it cannot
 * shrink. `dictionary`, unless NULL, is text that the frame may quote from, and must be the same both ways.
 */
#pragma once

#include "lib/base/base.h"

/* These append to `out`. */
void compress_frame(const char *data, size_t length, const Buf *dictionary, Buf *out);
/* False if the frame is damaged, or holds more than `max_bytes`. */
MUST_USE bool decompress_frame(const void *frame, size_t size, const Buf *dictionary, size_t max_bytes,
                               Buf *out);
