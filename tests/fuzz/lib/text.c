// The small readers: durations, log lines, slash commands, and text on its way to a terminal.
// Dictionary: lib/base/text.c lib/base/log.c lib/spec/command.c
#include <unistr.h>

#include "lib/base/log.h"
#include "lib/spec/command.h"
#include "tests/fuzz/fuzz.h"

static void read_duration(const char *text) {
    uint64_t ms, again;
    AUTO(Error) err = duration_parse(text, &ms);
    REQUIRE(err || !duration_parse(duration_text(ms).text, &again));
}

static void show(const char *text, size_t length) {
    AUTO_BUF shown = {0};
    text_add_printable(&shown, text, length);
    text_add_excerpt(&shown, text, 20);
    REQUIRE(!u8_check((const uint8_t *)buf_text(&shown), shown.length));
    REQUIRE(strlen(buf_text(&shown)) == shown.length && !strpbrk(buf_text(&shown), "\033\r\b"));
}

void fuzz(const char *text, size_t length) {
    read_duration(text);
    show(text, length);
    const char *time = log_time_of(text, length);
    REQUIRE(!time || time + LOG_TIME_LENGTH <= text + length);
    AUTO(json_t) entry = log_parse(text);
    require_storable(entry);
    AUTO(json_t) lines = fuzz_lines(text, length);
    free(command_name(text));
    free(command_expand(fuzz_line(lines, 0), fuzz_line(lines, 1)));
}
