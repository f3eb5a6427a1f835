/* Messages and bounds. tests/e2e/test_tool_arguments.py compares verdicts with another validator's. */
#include "lib/base/json_schema.h"
#include "tests/unit/unit.h"

/* Reads JSON written with single quotes. */
static json_t *parse(const char *text) {
    AUTO(char) copy = xstrdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *value = NULL;
    assert_ok(json_parse(copy, strlen(copy), &value));
    return value;
}

static Error *check(const char *schema_text, const char *value_text) {
    AUTO(json_t) schema = parse(schema_text);
    AUTO(json_t) value = parse(value_text);
    return json_schema_check(schema, value);
}

static void faults_name_their_place(void **state) {
    assert_fails(check("{'properties': {'edits': {'items': {'properties': {'old': {'type': 'string'}}}}}}",
                       "{'edits': [{}, {'old': 1}]}"),
                 "edits[1].old: expected a string, got a number");
    assert_fails(check("{'required': ['path'], 'properties': {'path': {}}, 'additionalProperties': false}",
                       "{'pth': 1}"),
                 "\"path\" is required; \"pth\" is not expected (did you mean \"path\"?)");
    assert_fails(check("{'enum': ['a', 'b']}", "'c'"), "must be one of [\"a\",\"b\"]");
    assert_fails(check("{'anyOf': [{'type': 'string'}, {'minimum': 3}]}", "2"),
                 "(expected a string, got a number, or must be at least 3)");
    assert_fails(check("{'items': {'type': 'null'}}", "[1, 2, 3, 4, 5, 6, 7]"), "; and 2 more");
}

static void references_are_followed_within_the_schema(void **state) {
    const char *tree =
        "{'$defs': {'a/b c': {'type': 'array', 'items': {'$ref': '#'}}}, '$ref': '#/$defs/a~1b%20c'}";
    assert_ok(check(tree, "[[], [[]]]"));
    assert_fails(check(tree, "[[], [7]]"), "[1][0]: expected an array");
    assert_ok(check("{'$ref': 'https://example.com/other.json'}", "1"));
}

static void numbers_and_text_are_judged_as_written(void **state) {
    assert_ok(check("{'multipleOf': 0.1}", "0.3"));
    assert_fails(check("{'multipleOf': 0.1}", "0.35"), "multiple");
    assert_ok(check("{'type': 'integer', 'const': 1}", "1.0"));
    assert_fails(check("{'maximum': 9007199254740992}", "9007199254740993"), "at most");
    assert_fails(check("{'minimum': 1, 'exclusiveMinimum': true}", "1"), "more than 1");
    assert_ok(check("{'maxLength': 1}", "'€'"));
    assert_ok(check("{'type': 'string', 'nullable': true}", "null"));
    assert_ok(check("{'type': 7, 'required': true, 'pattern': '(', 'enum': 3}", "'x'"));
}

static void hostile_schemas_end_quickly(void **state) {
    assert_fails(check("{'$ref': '#'}", "1"), "too deeply");
    assert_fails(check("{'anyOf': [{'$ref': '#'}, {'$ref': '#'}]}", "1"), "too deeply");
    assert_fails(check("{'pattern': '^(a|a?)+$'}", "'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'"),
                 "too long");
    AUTO_BUF doubling = {0};
    buf_puts(&doubling, "{'$ref': '#/0'");
    for (int i = 0; i < 60; i++)
        buf_printf(&doubling, ", '%d': {'allOf': [{'$ref': '#/%d'}, {'$ref': '#/%d'}]}", i, i + 1, i + 1);
    buf_puts(&doubling, "}");
    assert_fails(check(doubling.data, "1"), "too long");
}

static void large_values_are_within_the_bound(void **state) {
    AUTO(json_t) schema =
        parse("{'uniqueItems': true, 'items': {'type': 'string', 'pattern': '^(n|\\\\d)+$'}}");
    AUTO(json_t) value = json_array();
    for (int i = 0; i < 20000; i++)
        json_array_append_new(value, json_textf("n%d", i));
    assert_ok(json_schema_check(schema, value));
    json_array_append_new(value, json_string("n7"));
    assert_fails(json_schema_check(schema, value), "items 7 and 20000 are the same");
}

UNIT_MAIN(TEST(faults_name_their_place), TEST(references_are_followed_within_the_schema),
          TEST(numbers_and_text_are_judged_as_written), TEST(hostile_schemas_end_quickly),
          TEST(large_values_are_within_the_bound))
