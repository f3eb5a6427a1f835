/* A daemon's log: one redacted, printable line for each thing that happened, on stderr. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/base/macros.h"

typedef enum { LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR } LogLevel;

/* From now on, lines of the lowest level are written in batches, from the loop. */
void log_start_batching(void);
/* Writes what is held, and stops batching. */
void log_stop_batching(void);

/* A zeroed one gives plain text. */
typedef struct {
    bool as_json;
    const char *agent; /* which JSON lines name */
    /* The top run of a run below one, or NULL. */
    const char *(*root_of)(const char *trace_id, void *user);
    void *user;
} LogOptions;

/* Copies the name. `user` must last until the next call. */
void log_configure(LogOptions options);

/* For those who read logs, in either form. A line's RFC 3339 time, within it; NULL if it is not one of ours.
 */
enum { LOG_TIME_LENGTH = sizeof "2027-01-01T12:00:00.000Z" - 1 };
const char *log_time_of(const char *line, size_t length);
/* {time?, level?, message, trace_id?, root_trace_id?}. The caller owns it. */
json_t *log_parse(const char *line);

/* `trace_id` may be NULL. */
PRINTF(3) void log_line(LogLevel level, const char *trace_id, const char *format, ...);

#define log_info(...) log_line(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_line(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) log_line(LOG_LEVEL_ERROR, __VA_ARGS__)
