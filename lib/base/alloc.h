/* Exhaustion aborts: committed state survives a crash, and sizes that a peer controls are capped first. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>

#include "lib/base/macros.h"

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/* For what a library has allocated. */
__attribute__((returns_nonnull)) void *or_abort(void *memory);
/* Zeroed. */
ALLOCATES void *xalloc(size_t size);
/* Not zeroed. */
ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xrealloc(void *old, size_t size);
/* NULL stays NULL. */
MUST_USE char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t length);
ALLOCATES PRINTF(1) char *xformat(const char *format, ...);
ALLOCATES __attribute__((format(printf, 1, 0))) char *xvformat(const char *format, va_list args);

DEFINE_AUTO(char, free)
