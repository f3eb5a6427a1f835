#include "lib/base/buf.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/alloc.h"

char *buf_reserve(Buf *buf, size_t length) {
    if (!buf->data || buf->length + length >= buf->capacity) {
        buf->capacity = MAX(MAX(buf->capacity * 2, buf->length + length + 1), 240);
        buf->data = xrealloc(buf->data, buf->capacity);
        buf->data[buf->length] = '\0';
    }
    return buf->data + buf->length;
}

void buf_resize(Buf *buf, size_t length) {
    buf->length = length;
    if (buf->data)
        buf->data[length] = '\0';
}

void buf_empty(Buf *buf) {
    if (buf->capacity > 128 * KIB)
        buf_clear(buf);
    buf_resize(buf, 0);
}

void buf_add(Buf *buf, const void *data, size_t length) {
    if (!length)
        return;
    memcpy(buf_reserve(buf, length), data, length);
    buf_resize(buf, buf->length + length);
}

void buf_puts(Buf *buf, const char *text) {
    buf_add(buf, text, strlen(text));
}

void buf_printf(Buf *buf, const char *format, ...) {
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, format);
        int written = vsnprintf(buf_reserve(buf, room), room + 1, format, args);
        va_end(args);
        size_t length = (size_t)MAX(written, 0);
        if (length <= room) {
            buf_resize(buf, buf->length + length);
            return;
        }
        room = length;
    }
}

void buf_consume(Buf *buf, size_t length) {
    if (!length)
        return;
    memmove(buf->data, buf->data + length, buf->length - length);
    buf_resize(buf, buf->length - length);
}

const char *buf_text(const Buf *buf) {
    return buf->data ?: "";
}

char *buf_take(Buf *buf) {
    char *text = buf->data ?: xalloc(1);
    *buf = (Buf){0};
    return text;
}

void buf_clear(Buf *buf) {
    free(buf->data);
    *buf = (Buf){0};
}
