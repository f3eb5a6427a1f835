// JSON with long strings, against jansson. A "~" in the input stands for a long run of digits.
// Dictionary: lib/base/json_strings.c
#include "lib/base/json_strings.h"

#include "tests/fuzz/fuzz.h"

enum { RUN_BYTES = 1000, MOST_BYTES = 64 * KIB };

void fuzz(const char *text, size_t length) {
    AUTO_BUF json = {0};
    for (size_t i = 0; i < length; i++)
        if (text[i] == '~' && json.length < MOST_BYTES)
            buf_printf(&json, "%0*d", RUN_BYTES, 0);
        else
            buf_add(&json, text + i, 1);
    AUTO(json_t) ours = json_load_long_strings(buf_text(&json), json.length);
    AUTO(json_t) theirs =
        ours ? json_loadb(json.data, json.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) : NULL;
    REQUIRE(!ours || json_equal(ours, theirs));
}
