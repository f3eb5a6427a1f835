// Dictionary: tests/unit/lib/test_screen.c
#include "lib/base/screen.h"
#include "tests/fuzz/fuzz.h"

static json_t *text_of(const char *text, size_t length, size_t piece) {
    Screen screen = {0};
    AUTO_BUF out = {0};
    for (size_t at = 0; at < length; at += piece)
        screen_add(&screen, text + at, MIN(piece, length - at), &out);
    screen_print(&screen, &out);
    screen_clear(&screen);
    REQUIRE(out.length <= length && strcspn(buf_text(&out), "\33\r\b") == out.length);
    return json_stringn_nocheck(buf_text(&out), out.length);
}

void fuzz(const char *text, size_t length) {
    require_any_split(text_of, text, length);
}
