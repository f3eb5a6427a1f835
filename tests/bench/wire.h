/* Just enough HTTP for the mock and the load generator. They share the cores with what is being measured, so
 * they go without the general client and server, which cost several times as much. */
#pragma once

#include "lib/base/base.h"

/* False once the peer has gone. */
static inline bool wire_read(int fd, Buf *in) {
    ssize_t got = read(fd, buf_reserve(in, 16 * KIB), 16 * KIB);
    buf_resize(in, in->length + (size_t)MAX(got, 0));
    return got > 0;
}

/* The body of the one message in `in`, or NULL until all of it is there. */
static inline const char *wire_body(const Buf *in) {
    const char *head = buf_text(in), *body = strstr(head, "\r\n\r\n");
    if (!body)
        return NULL;
    body += 4;
    for (const char *line = head; line < body; line = strchr(line, '\n') + 1) {
        if (strncasecmp(line, "Content-Length:", 15) == 0)
            return in->length - (size_t)(body - head) >= strtoul(line + 15, NULL, 10) ? body : NULL;
        if (strncasecmp(line, "Transfer-Encoding:", 18) == 0)
            return text_ends_with(body, "\r\n0\r\n\r\n") ? body : NULL;
    }
    return body;
}
