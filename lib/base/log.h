/* A daemon's log: one redacted, printable line for each thing that happened, on stderr. */
#pragma once

#include "lib/base/macros.h"

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR } LogLevel;

/* From now on, lines of the lowest level are written in batches, from the loop. */
void log_start_batching(void);
/* Writes what is held, and stops batching. */
void log_stop_batching(void);

/* `trace_id` may be NULL. */
PRINTF(3) void log_line(LogLevel level, const char *trace_id, const char *format, ...);

#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_line(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
