/* The engine's log stream, with timestamps, read from bytes that may be split anywhere. */
#pragma once

#include "lib/base/base.h"

typedef void LogLineHandler(const char *line, size_t length, void *user);

/* Starts zeroed. */
typedef struct {
    Buf pending;
    Buf lines[2];      /* begun on stdout and on stderr */
    int64_t latest_ns; /* of the frames so far */
} LogFrames;

MUST_USE Error *log_frames_feed(LogFrames *frames, const char *data, size_t length, LogLineHandler *handler,
                                void *user);
/* At the end of a stream: hands over lines that lack their newline, and readies `frames` for another. */
void log_frames_end(LogFrames *frames, LogLineHandler *handler, void *user);
void log_frames_clear(LogFrames *frames);

/* Unix time from the engine's RFC 3339; 0 if it is not that, or stands for "never". */
int64_t engine_time_ns(const char *text);
