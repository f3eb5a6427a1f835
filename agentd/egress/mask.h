/* Overwrites secrets in a reply with as many asterisks, so that its length and all its other bytes stay. */
#pragma once

#include "lib/spec/lists.h"

/* A shorter secret may well be a word, or turn up by chance in a download. */
enum { MASK_SHORTEST_SECRET = 8 };

/* It starts zeroed. */
typedef struct {
    TextList patterns;
    size_t longest;
    Buf held;       /* the end of the stream so far, which may be the start of a pattern */
    size_t covered; /* how much of `held` belongs to a match that began before it */
} Mask;

/* `text` as it is, and as a URL or JSON would escape it. */
void mask_add_text(Mask *mask, const char *text);
/* The same, and also wherever it lies within base64. Skips a short one. */
void mask_add_secret(Mask *mask, const char *secret);
void mask_clear(Mask *mask);

/* In place. It is no part of the stream. */
void mask_text(const Mask *mask, char *text);
/* Appends the next piece of the stream, masked. With `more`, an end that may be the start of a pattern is
 * held until the next call. Any split gives the same output. Returns whether anything was overwritten. */
bool mask_stream(Mask *mask, const char *data, size_t length, bool more, Buf *out);
