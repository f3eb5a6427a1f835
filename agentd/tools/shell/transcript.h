#pragma once

#include "lib/base/base.h"

/* A program's output in bounded memory: past twice `half`, the middle is dropped. */
typedef struct {
    size_t half;
    Buf head, tail;
    uint64_t total;
} Transcript;

void transcript_add(Transcript *transcript, const char *data, size_t length);
void transcript_print(const Transcript *transcript, Buf *out);
void transcript_clear(Transcript *transcript);
