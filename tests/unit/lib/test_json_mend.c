#include "lib/base/json_mend.h"
#include "lib/base/json_schema.h"
#include "tests/unit/unit.h"

static json_t *parsed(const char *text) {
    json_t *value = NULL;
    assert_ok(json_parse(text, strlen(text), &value));
    return value;
}

static void what_javascript_or_python_reads_is_read(void **state) {
    static const char *const cases[][2] = {
        {"\"a\\ud83d\"", "\"a\uFFFD\""},
        {"\"\\uDE00\\ud83d\\ud83d\\ude00 \\\\ud83d\"", "\"\uFFFD\uFFFD😀 \\\\ud83d\""},
        {"{\"a\\u0000\" : \"b\\u0000\"}", "{\"a\uFFFD\":\"b\\u0000\"}"},
        {"[NaN, Infinity,-Infinity, \"NaN \\\" NaN\", 1e999]",
         "[\"NaN\",\"Infinity\",\"-Infinity\",\"NaN \\\" NaN\",\"1e999\"]"},
        {"[18446744073709551615, -9223372036854775809, 9223372036854775807, 100000000000000000000]",
         "[\"18446744073709551615\",\"-9223372036854775809\",9223372036854775807,1e+20]"},
        {"{\"maximum\": 18446744073709551615, \"minimum\": -Infinity}",
         "{\"maximum\":1.8446744073709552e+19,\"minimum\":-1.7976931348623157e+308}"},
        {"\uFEFF{}", "{}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(json_t) value = parsed(cases[i][0]);
        AUTO(char) written = json_compact(value);
        assert_string_equal(written, cases[i][1]);
    }
}

static void what_neither_reads_is_refused(void **state) {
    static const char *const cases[] = {
        "", "\uFEFF", "nan", "[NaN,]", "\"\\ud83d", "\"\\", "[NaNa]", "\"\xE9\"", "018446744073709551615"};
    json_t *value = NULL;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(json_parse(cases[i], strlen(cases[i]), &value), "invalid JSON");
}

static void a_reply_may_hold_invalid_utf8(void **state) {
    AUTO(json_t) value = NULL;
    assert_ok(json_parse_reply("\"caf\xE9\"", 6, &value));
    assert_string_equal(json_string_value(value), "caf\uFFFD");
}

static void a_long_integer_is_judged_as_a_number(void **state) {
    AUTO(json_t) value = parsed("18446744073709551615");
    AUTO(json_t) any = parsed("{\"type\": \"integer\"}");
    AUTO(json_t) small = parsed("{\"type\": \"integer\", \"maximum\": 100}");
    assert_ok(json_schema_check(any, value));
    assert_fails(json_schema_check(small, value), "100");
}

UNIT_MAIN(TEST(what_javascript_or_python_reads_is_read), TEST(what_neither_reads_is_refused),
          TEST(a_reply_may_hold_invalid_utf8), TEST(a_long_integer_is_judged_as_a_number))
