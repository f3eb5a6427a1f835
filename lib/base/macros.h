#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
/* A word of eight such bytes. */
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

/* Owning locals release themselves. Initialise them where they are declared; MOVE marks a hand-over. */
#define DEFINE_AUTO(T, release)                                                                              \
    static inline void auto_##T(T **held) {                                                                  \
        if (*held)                                                                                           \
            release(*held);                                                                                  \
    }
#define AUTO(T) __attribute__((cleanup(auto_##T), unused)) T *
#define MOVE(p)                                                                                              \
    ({                                                                                                       \
        __auto_type held_ = (p);                                                                             \
        (p) = NULL;                                                                                          \
        held_;                                                                                               \
    })

static inline void fd_close(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
#define AUTO_FD __attribute__((cleanup(fd_close))) int

/* Tables that the linker gathers, so that a verb, route or toolset carries its own row in its own file. */
#define DECLARE_TABLE(T, table) extern const T *const __start_##table[], *const __stop_##table[]
#define TABLE_ROW(table, row)                                                                                \
    static const __typeof__(row) *const row_##row __attribute__((used, section(#table))) = &(row)
#define EACH_ROW(T, table, row)                                                                              \
    for (const T *const *row##_at = __start_##table, *row; row##_at < __stop_##table && (row = *row##_at);   \
         row##_at++)
