/* Where a long text is written in pieces. The writer appends to `text`, and waits for a drain when it is
 * full.
 */
#pragma once

#include "lib/base/base.h"

typedef struct TextSink {
    Buf text;
    /* Done once `text` has been taken. */
    Op *(*drain_start)(struct TextSink *sink, Then then);
} TextSink;

static inline bool text_sink_is_full(const TextSink *sink) {
    return sink->text.length >= 64 * KIB;
}
