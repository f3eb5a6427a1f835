// Dictionary: lib/base/json_mend.c
#include "lib/base/json_mend.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) strict = NULL;
    AUTO(json_t) value = NULL;
    AUTO_BUF mended = {0};
    error_free(json_parse_strict(text, length, &strict));
    REQUIRE(!json_mend(&mended, text, length) || !strict);
    error_free(json_parse_reply(text, length, &value));
    if (value)
        require_storable(value);
}
