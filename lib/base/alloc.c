#include "lib/base/alloc.h"

#include <stdio.h>
#include <string.h>

void *or_abort(void *memory) {
    if (!memory) {
        fputs("out of memory; raise the memory limit\n", stderr);
        abort();
    }
    return memory;
}

void *xalloc(size_t size) {
    return or_abort(calloc(1, size ? size : 1));
}

void *xmalloc(size_t size) {
    return or_abort(malloc(size ? size : 1));
}

void *xrealloc(void *old, size_t size) {
    return or_abort(realloc(old, size ? size : 1));
}

char *xstrdup(const char *text) {
    return text ? or_abort(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t length) {
    return or_abort(strndup(text, length));
}

char *xvformat(const char *format, va_list args) {
    char *text = NULL;
    return or_abort(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xformat(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = xvformat(format, args);
    va_end(args);
    return text;
}
