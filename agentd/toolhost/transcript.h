/* What a program printed, as the text that a person would have seen. */
#pragma once

#include "lib/base/screen.h"

/* A program's output in bounded memory: past twice `half`, the middle is dropped. */
typedef struct {
    size_t half;
    Buf head, tail;
    uint64_t total;
} Transcript;

void transcript_add(Transcript *transcript, const char *data, size_t length);
/* Adds raw output by way of `screen`, which holds the latest lines back until transcript_end(). */
void transcript_draw(Transcript *transcript, Screen *screen, const char *data, size_t length);
void transcript_end(Transcript *transcript, Screen *screen);
void transcript_print(const Transcript *transcript, Buf *out);
void transcript_clear(Transcript *transcript);

/* For a text that is at hand: appends it plain and redacted. Past `limit` bytes, a note replaces its middle.
 */
void transcript_excerpt(Buf *out, const char *text, size_t length, size_t limit);
