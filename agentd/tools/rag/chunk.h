/* Cuts a document into the pieces that are indexed. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    int64_t size, overlap; /* in characters */
    bool respect_word_boundaries, code_aware;
} Chunking;

/* `text` is UTF-8. Returns
 * where the chunk that starts at `start` ends, and sets `*next` to the start of the next: `length` after the
 * last. Nothing is left out, and each step moves on. */
size_t chunk_end(const char *text, size_t length, size_t start, const Chunking *chunking, size_t *next);
