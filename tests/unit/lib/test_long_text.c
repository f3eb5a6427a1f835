/* The quick paths for long text give what the plain ones do. */
#include <unistr.h>

#include "lib/base/json_strings.h"
#include "lib/base/offload.h"
#include "lib/base/redact.h"
#include "tests/unit/unit.h"

#define PICK(seed, pieces) (pieces)[random_below(seed, COUNT(pieces))]

static void add_string(uint64_t *seed, Buf *text) {
    static const char *const good[] = {
        "plain words ", "a",       "\\n",     "\\\\",           "\\\"", "\\/", "é",
        "日本",         "\\u00e9", "\\u0000", "\\ud83d\\uDE00", ": ,"};
    static const char *const bad[] = {"\\x", "\\u12", "\\u+123", "\\ud83d", "\\ude00",
                                      "\n",  "\xff",  "\"",      "\\"};
    buf_puts(text, "\"");
    for (size_t count = random_below(seed, 2) ? 2 : 200; count; count--)
        buf_puts(text, random_below(seed, 4000) ? PICK(seed, good) : PICK(seed, bad));
    buf_puts(text, "\"");
}

static void add_value(uint64_t *seed, Buf *text, int depth) {
    static const char *const scalars[] = {"1", "-0.1", "1e21", "1.5e-7", "0.30000000000000004", "null", "{}"};
    static const char *const keys[] = {"\"b\":", "\"a\" :", "\"ab\":", "\"é\":", "\"\":"};
    size_t kind = depth ? random_below(seed, 5) : random_below(seed, 3);
    if (kind < 2) {
        add_string(seed, text);
    } else if (kind == 2) {
        buf_puts(text, PICK(seed, scalars));
    } else {
        for (int i = 0; i < 3; i++) {
            buf_puts(text, i ? "," : kind == 3 ? "[" : "{");
            if (kind == 4 && random_below(seed, 50))
                buf_puts(text, PICK(seed, keys));
            else if (kind == 4)
                buf_printf(text, "\"%0300d\" : ", i);
            add_value(seed, text, depth - 1);
        }
        buf_puts(text, kind == 3 ? "]" : "}");
    }
}

static void long_strings_are_read_and_sorted_as_jansson_would(void **state) {
    uint64_t seed = 1;
    int quick = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUF text = {0};
        add_value(&seed, &text, 2);
        AUTO(json_t) expected = json_loadb(text.data, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        AUTO(json_t) read = json_load_long_strings(text.data, text.length);
        assert_true(!read || json_equal(read, expected));
        quick += read != NULL;
        if (!expected)
            continue;
        AUTO(char) dumped = json_dumps(expected, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS |
                                                     json_exact_reals(expected));
        AUTO_BUF sorted = {0};
        buf_json_sorted(&sorted, expected);
        assert_string_equal(sorted.data, dumped);
    }
    assert_in_range(quick, 300, 3000);
}

static void utf8_is_checked_at_every_offset(void **state) {
    static const char *const pieces[] = {"a", "abcdefg", "abcdefghijk", "é",   "日",
                                         "😀", "a",       "\xe6\x97",    "\x80"};
    uint64_t seed = 2;
    for (int round = 0; round < 20000; round++) {
        AUTO_BUF text = {0};
        for (int i = 0; i < 6; i++)
            buf_puts(&text, PICK(&seed, pieces));
        assert_int_equal(text_is_utf8(text.data, text.length), !u8_check((uint8_t *)text.data, text.length));
    }
}

static void a_secret_is_found_at_every_offset(void **state) {
    redact_add_secret("twelve-bytes");
    for (int before = 0; before < 30; before++)
        for (int after = 0; after < 30; after++) {
            AUTO(char) text = xformat("%*stwelve-bytes%*s", before, "", after, "");
            AUTO(char) expected = xformat("%*s" REDACTED "%*s", before, "", after, "");
            AUTO(json_t) given = json_string(text);
            AUTO(json_t) clean = redact_json(given);
            assert_string_equal(json_string_value(clean), expected);
        }
    redact_clear();
}

static void many_small_values_cost_more_than_their_text(void **state) {
    static const char nested[] = "[{},{},{},{}]", quoted[] = "[\"\\\"{},{},{\"]";
    assert_in_range(json_parse_cost(nested, strlen(nested)), 1000, 2000);
    assert_in_range(json_parse_cost(quoted, strlen(quoted)), 0, 300);
}

static Error *append_own_number(void *input, json_t **result) {
    static int count;
    *(int *)input = ++count;
    *result = json_integer(gettid());
    return NULL;
}

static void jobs_run_in_order_off_the_loop_and_a_cancelled_one_never_begins(void **state) {
    int numbers[3] = {0};
    offload_start(append_own_number, &numbers[0], DETACHED);
    op_cancel(offload_start(append_own_number, &numbers[1], DETACHED));
    AUTO(json_t) thread = NULL;
    assert_ok(AWAIT(&thread, offload_start(append_own_number, &numbers[2], AWAITED)));
    assert_int_not_equal(json_integer_value(thread), gettid());
    assert_memory_equal(numbers, ((int[]){1, 0, 2}), sizeof numbers);
    loop_close();
}

UNIT_MAIN(TEST(long_strings_are_read_and_sorted_as_jansson_would), TEST(utf8_is_checked_at_every_offset),
          TEST(a_secret_is_found_at_every_offset), TEST(many_small_values_cost_more_than_their_text),
          TEST(jobs_run_in_order_off_the_loop_and_a_cancelled_one_never_begins))
