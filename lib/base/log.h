/* A daemon's log: one redacted, printable line for each thing that happened, on stderr. */
#pragma once

#include "lib/base/macros.h"

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR } LogLevel;

/* `trace_id` may be NULL. */
PRINTF(3) void log_line(LogLevel level, const char *trace_id, const char *format, ...);

#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_line(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
