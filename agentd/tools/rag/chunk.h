/* Cuts a document into the pieces that are indexed. */
#pragma once

#include "lib/base/base.h"

/* `chunking` is {size, overlap, respect_word_boundaries, code_aware}, in characters of UTF-8 `text`. Returns
 * where the chunk that starts at `start` ends, and sets `*next` to the start of the next: `length` after the
 * last. Nothing is left out, and each step moves on. */
size_t chunk_end(const char *text, size_t length, size_t start, const json_t *chunking, size_t *next);
