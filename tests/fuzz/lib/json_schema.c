// The first line is a schema, and each further line a value.
// Dictionary: lib/base/json_schema.c
#include "lib/base/json_schema.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) lines = fuzz_lines(text, length);
    AUTO(json_t) schema = NULL;
    error_free(json_parse(fuzz_line(lines, 0), strlen(fuzz_line(lines, 0)), &schema));
    for (size_t i = 1; schema && i < MIN(json_array_size(lines), 4); i++) {
        AUTO(json_t) value = NULL;
        AUTO(Error) err = json_parse(fuzz_line(lines, i), strlen(fuzz_line(lines, i)), &value)
                              ?: json_schema_check(schema, value);
        REQUIRE(!err || err->kind == ERR_INVALID || err->kind == ERR_TOO_LARGE);
        if (value)
            require_storable(value);
    }
}
