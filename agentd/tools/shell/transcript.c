#include "agentd/tools/shell/transcript.h"

#include <inttypes.h>

void transcript_add(Transcript *transcript, const char *data, size_t length) {
    size_t first = MIN(length, transcript->half - transcript->head.length);
    buf_add(&transcript->head, data, first);
    buf_add(&transcript->tail, data + first, length - first);
    transcript->total += length;
    if (transcript->tail.length >= transcript->half + transcript->half / 2)
        buf_consume(&transcript->tail, transcript->tail.length - transcript->half);
}

void transcript_print(const Transcript *transcript, Buf *out) {
    size_t last = MIN(transcript->tail.length, transcript->half), start = out->length;
    uint64_t dropped = transcript->total - transcript->head.length - last;
    buf_add(out, transcript->head.data, transcript->head.length);
    if (dropped)
        buf_printf(out, "\n[%" PRIu64 " bytes of output were left out here]\n", dropped);
    buf_add(out, buf_text(&transcript->tail) + transcript->tail.length - last, last);
    for (size_t at = start; at < out->length; at++)
        if (!out->data[at])
            out->data[at] = ' '; /* a NUL would end an error's message */
}

void transcript_clear(Transcript *transcript) {
    buf_clear(&transcript->head);
    buf_clear(&transcript->tail);
}
