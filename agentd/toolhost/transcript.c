#include "agentd/toolhost/transcript.h"

#include <inttypes.h>
#include <unistr.h>

#include "lib/base/redact.h"

enum { LONGEST_CHARACTER = 4 };

void transcript_add(Transcript *transcript, const char *data, size_t length) {
    size_t first = MIN(length, transcript->half - transcript->head.length);
    buf_add(&transcript->head, data, first);
    buf_add(&transcript->tail, data + first, length - first);
    transcript->total += length;
    if (transcript->tail.length >= transcript->half + transcript->half / 2)
        buf_consume(&transcript->tail, transcript->tail.length - transcript->half);
}

void transcript_draw(Transcript *transcript, Screen *screen, const char *data, size_t length) {
    AUTO_BUF settled = {0};
    screen_add(screen, data, length, &settled);
    transcript_add(transcript, buf_text(&settled), settled.length);
}

void transcript_end(Transcript *transcript, Screen *screen) {
    AUTO_BUF rest = {0};
    screen_print(screen, &rest);
    screen_clear(screen);
    transcript_add(transcript, buf_text(&rest), rest.length);
}

void transcript_print(const Transcript *transcript, Buf *out) {
    const char *head = buf_text(&transcript->head),
               *end = buf_text(&transcript->tail) + transcript->tail.length;
    size_t first = transcript->head.length, last = MIN(transcript->tail.length, transcript->half);
    bool is_cut = first + last < transcript->total;
    if (is_cut) { /* between characters */
        size_t start = text_cut(head, first, first - 1);
        bool is_partial =
            first - start < LONGEST_CHARACTER && u8_check((const uint8_t *)head + start, first - start);
        first = is_partial ? start : first;
        for (int i = 1; i < LONGEST_CHARACTER && (*(end - last) & 0xC0) == 0x80; i++)
            last--;
    }
    buf_add(out, head, first);
    if (is_cut)
        buf_printf(out, "\n[%" PRIu64 " bytes of output were left out here]\n",
                   transcript->total - first - last);
    buf_add(out, end - last, last);
}

void transcript_clear(Transcript *transcript) {
    buf_clear(&transcript->head);
    buf_clear(&transcript->tail);
}

void transcript_excerpt(Buf *out, const char *text, size_t length, size_t limit) {
    Screen screen = {0};
    AUTO_BUF plain = {0};
    screen_add(&screen, text, length, &plain);
    screen_print(&screen, &plain);
    screen_clear(&screen);
    AUTO_BUF clean = {0};
    redact_add(&clean, buf_text(&plain), plain.length, false);
    Transcript transcript = {.half = limit / 2};
    transcript_add(&transcript, buf_text(&clean), clean.length);
    transcript_print(&transcript, out);
    transcript_clear(&transcript);
}
