// Dictionary: swarmctl/runtime/engine/log_frames.c
#include "swarmctl/runtime/engine/log_frames.h"
#include "tests/fuzz/fuzz.h"

static void keep(const char *line, size_t length, void *lines) {
    REQUIRE(!memchr(line, '\n', length));
    json_array_append_new(lines, json_stringn_nocheck(line, length));
}

static json_t *lines_of(const char *text, size_t length, size_t piece) {
    json_t *lines = json_array();
    LogFrames frames = {0};
    AUTO(Error) err = NULL;
    for (size_t at = 0; at < length && !err; at += piece)
        err = log_frames_feed(&frames, text + at, MIN(piece, length - at), keep, lines);
    json_array_append_new(lines, json_integer(frames.latest_ns));
    log_frames_end(&frames, keep, lines);
    return lines;
}

void fuzz(const char *text, size_t length) {
    require_any_split(lines_of, text, length);
}
