/* A growing byte buffer, always NUL-terminated. A zeroed Buf is empty. */
#pragma once

#include "lib/base/macros.h"

typedef struct {
    char *data;
    size_t length, capacity;
} Buf;

void buf_add(Buf *buf, const void *data, size_t length);
void buf_puts(Buf *buf, const char *text);
PRINTF(2) void buf_printf(Buf *buf, const char *format, ...);
/* Room for `length` more bytes at the end; say how many were written with buf_resize(). */
char *buf_reserve(Buf *buf, size_t length);
/* Sets the length, within the capacity. */
void buf_resize(Buf *buf, size_t length);
/* Sets the length to 0. It keeps its memory for reuse, unless that is large. */
void buf_empty(Buf *buf);
/* Drops the first `length` bytes. */
void buf_consume(Buf *buf, size_t length);
/* Borrowed; never NULL. */
const char *buf_text(const Buf *buf);
/* The caller frees the text, which is never NULL; `buf` is left empty. */
MUST_USE char *buf_take(Buf *buf);
void buf_clear(Buf *buf);

#define AUTO_BUF __attribute__((cleanup(buf_clear))) Buf
