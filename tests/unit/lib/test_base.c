#include "lib/base/id.h"
#include "lib/base/redact.h"
#include "lib/net/sse.h"
#include "lib/net/url.h"
#include "tests/unit/unit.h"

enum { ROUNDS = 2000, TREE_SIZE = 24 };

static void random_text(uint64_t *seed, const char *const *pieces, size_t count, Buf *text) {
    for (size_t left = random_below(seed, 30); left; left--)
        buf_puts(text, pieces[random_below(seed, count)]);
}

static Error *describe(const SseEvent *event, void *seen) {
    buf_printf(seen, "<%s|%s|%s>", event->name, event->id, event->data);
    return NULL;
}

/* With a seed, the bytes are fed in random pieces. */
static char *events_in(const char *text, uint64_t *seed) {
    SseParser parser = {0};
    Buf seen = {0};
    for (size_t at = 0, length = strlen(text), step; at < length; at += step) {
        step = seed ? 1 + random_below(seed, MIN(length - at, 7)) : length;
        assert_ok(sse_feed(&parser, text + at, step, describe, &seen));
    }
    sse_clear(&parser);
    return buf_take(&seen);
}

static void sse_follows_the_standard(void **state) {
    AUTO(char) seen =
        events_in("\uFEFFdata: a\r\ndata:b\r\r: note\nid: 7\nevent: x\ndata\n\nevent: y\n\ndata: cut", NULL);
    assert_string_equal(seen, "<||a\nb><x|7|>");
}

static void any_split_of_a_stream_gives_the_same_events(void **state) {
    static const char *const pieces[] = {"data: ", "data", "id:", "event: ", "\n", "\n\n",
                                         "\r",     "\r\n", ":",   "€",       "x"};
    for (uint64_t seed = 1, round = 0; round < ROUNDS; round++) {
        AUTO_BUF text = {0};
        random_text(&seed, pieces, COUNT(pieces), &text);
        AUTO(char) whole = events_in(buf_text(&text), NULL);
        AUTO(char) split = events_in(buf_text(&text), &seed);
        assert_string_equal(whole, split);
    }
}

static void any_split_of_a_text_is_redacted_alike(void **state) {
    static const char *const pieces[] = {"sk-abcdefghijk", "sk-abc", "defghijk", "-longer", "s", " ",
                                         "ollama"};
    redact_add_secret("sk-abcdefghijk");
    redact_add_secret("sk-abcdefghijk-longer");
    redact_add_secret("ollama");
    AUTO(json_t) sample = redact_text("ollama sk-abcdefghijk-longer sk-abcdefghijk sk-abc");
    assert_string_equal(json_string_value(sample), "ollama [REDACTED] [REDACTED] sk-abc");
    for (uint64_t seed = 2, round = 0; round < ROUNDS; round++) {
        AUTO_BUF text = {0};
        AUTO_BUF held = {0};
        AUTO_BUF split = {0};
        random_text(&seed, pieces, COUNT(pieces), &text);
        for (size_t at = 0, step; at < text.length; at += step) {
            step = 1 + random_below(&seed, MIN(text.length - at, 9));
            buf_add(&held, text.data + at, step);
            buf_consume(&held, redact_add(&split, held.data, held.length, at + step < text.length));
        }
        AUTO(json_t) whole = redact_text(buf_text(&text));
        assert_string_equal(buf_text(&split), json_string_value(whole));
        assert_false(redact_finds(buf_text(&split), split.length));
    }
    redact_clear();
}

typedef struct Node {
    Op *op;
    struct Node *parent;
    int calls;
} Node;

static bool in_a_call_of_ours;

static void node_done(Error *err, json_t *result, void *user) {
    Node *node = user;
    assert_false(in_a_call_of_ours);
    assert_true(!node->parent || !node->parent->calls);
    node->calls++;
    node->op = NULL;
    error_free(err);
}

static void wind_down_slowly(void *op) {
    op_sleep(0, (Then){op, op_forward, op});
}

static void every_op_is_done_once_and_after_its_children(void **state) {
    static const OpType types[] = {{.size = sizeof(Op)}, {.size = sizeof(Op), .cancel = wind_down_slowly}};
    for (uint64_t seed = 3, round = 0; round < ROUNDS / 10; round++) {
        Node nodes[TREE_SIZE] = {0};
        for (size_t i = 0; i < TREE_SIZE; i++) {
            Node *parent = i ? &nodes[random_below(&seed, i)] : NULL,
                 *victim = &nodes[random_below(&seed, i + 1)];
            nodes[i].parent = parent && parent->op ? parent : NULL;
            in_a_call_of_ours = true;
            nodes[i].op = op_new(&types[random_below(&seed, 2)],
                                 (Then){parent ? parent->op : NULL, node_done, &nodes[i]});
            if (victim->op && random_below(&seed, 4) == 0)
                op_cancel(victim->op);
            else if (victim->op && random_below(&seed, 6) == 0)
                op_finish(victim->op, NULL, NULL);
            in_a_call_of_ours = false;
            if (random_below(&seed, 5) == 0)
                assert_ok(AWAIT(NULL, op_return(NULL, NULL, AWAITED)));
        }
        for (size_t i = 0; i < TREE_SIZE; i++)
            if (nodes[i].op && !nodes[i].parent)
                op_cancel(nodes[i].op);
        for (size_t i = 0; i < TREE_SIZE; i++) {
            for (int turns = 0; nodes[i].op && turns < 100; turns++)
                assert_ok(AWAIT(NULL, op_sleep(0, AWAITED)));
            assert_int_equal(nodes[i].calls, 1);
        }
    }
}

static void a_group_keeps_order_and_a_limit_names_itself(void **state) {
    Op *all = op_all(false, AWAITED);
    op_sleep(2, op_all_slot(all));
    op_return(NULL, json_integer(2), op_all_slot(all));
    AUTO(json_t) results = NULL;
    assert_ok(AWAIT(&results, all));
    AUTO(char) text = json_compact(results);
    assert_string_equal(text, "[null,2]");

    all = op_all(true, AWAITED);
    op_sleep(60000, op_all_slot(all));
    op_limit(op_sleep(60000, op_all_slot(all)), 1, error_new(ERR_TIMEOUT, "too slow"));
    assert_fails(AWAIT(NULL, all), "too slow");
}

static void text_of_any_origin_is_made_safe(void **state) {
    AUTO(json_t) repaired = json_text("\xE2\x82\xAC \xFF");
    assert_string_equal(json_string_value(repaired), "€ \uFFFD");
    AUTO_BUF shown = {0};
    text_add_printable(&shown, "a\033[2J\r\xC2\x9B\tb\n", 11);
    assert_string_equal(shown.data, "a[2J\tb\n");
    assert_int_equal(text_cut("a€", 4, 3), 1);
}

static json_t *random_json(uint64_t *seed, int depth) {
    static const char *const pieces[] = {"a", "\"", "\\", "\n", "\x01", "\x7F", "€", "😀", "/", "\t"};
    static const json_int_t integers[] = {0, -1, 42, INT64_MAX, INT64_MIN};
    static const double reals[] = {0, 0.7, -1e12, 3, 1.25e-3};
    AUTO_BUF text = {0};
    random_text(seed, pieces, COUNT(pieces), &text);
    json_t *scalars[] = {json_string(buf_text(&text)),
                         json_integer(integers[random_below(seed, 5)]),
                         json_real(reals[random_below(seed, 5)]),
                         json_null(),
                         json_false(),
                         json_array(),
                         json_object()};
    size_t kind = random_below(seed, COUNT(scalars));
    json_t *value = json_incref(scalars[kind]);
    for (size_t i = 0; i < COUNT(scalars); i++)
        json_decref(scalars[i]);
    for (size_t left = depth ? random_below(seed, 4) : 0; left; left--) {
        buf_puts(&text, "k");
        if (json_is_object(value))
            json_object_set_new(value, text.data, random_json(seed, depth - 1));
        else if (json_is_array(value))
            json_array_append_new(value, random_json(seed, depth - 1));
    }
    return value;
}

static void json_is_written_as_jansson_would(void **state) {
    for (uint64_t seed = 4, round = 0; round < ROUNDS; round++) {
        AUTO(json_t) value = random_json(&seed, 4);
        AUTO(char) ours = json_compact(value);
        AUTO(char) theirs = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        assert_string_equal(ours, theirs);
    }
    AUTO(json_t) broken = json_stringn_nocheck("a\xFF\0", 3);
    AUTO(char) repaired = json_compact(broken);
    assert_string_equal(repaired, "\"a\uFFFD\\u0000\"");
}

static void a_real_is_read_back_as_it_was(void **state) {
    static const char numbers[] = "[0.1,3.141592653589793,1700000000.1234567,-1.7976931348623157e+308]";
    AUTO(json_t) value = NULL;
    assert_ok(json_parse(numbers, strlen(numbers), &value));
    AUTO(char) text = json_compact(value);
    assert_string_equal(text, numbers);
    AUTO(char) pretty = json_pretty(value);
    AUTO(json_t) read_back = NULL;
    assert_ok(json_parse(pretty, strlen(pretty), &read_back));
    assert_true(json_equal(value, read_back));
}

static void durations_are_read_as_people_write_them(void **state) {
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {{"90", 90000}, {"1.5s", 1500}, {"250ms", 250}, {"2h30m", 9000000}, {" 7 Days ", 604800000}};
    static const char *const bad[] = {"", "h", "-1s", "1e3", "2h30", "5 parsecs", "nan", "0x10s"};
    uint64_t ms;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_ok(duration_parse(good[i].text, &ms));
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(duration_parse(bad[i], &ms), "not a duration");
}

static void loopback_urls_are_told_from_others(void **state) {
    assert_int_equal(url_loopback_port("http://LocalHost:11434/v1"), 11434);
    assert_int_equal(url_loopback_port("https://127.1.2.3/"), 443);
    assert_int_equal(url_loopback_port("http://[::1]:8080"), 8080);
    assert_int_equal(url_loopback_port("http://localhost.example.com:80"), 0);
    assert_int_equal(url_loopback_port("not a url"), 0);
}

static void ids_of_one_millisecond_sort_by_age(void **state) {
    Id last = id_new();
    for (int i = 0; i < 100; i++) {
        nanosleep(&(struct timespec){.tv_nsec = 10000}, NULL);
        Id next = id_new();
        assert_true(strcmp(last.text, next.text) < 0);
        last = next;
    }
    assert_in_range(clock_unix_ms() - id_time_ms(last.text), 0, 5000);
}

UNIT_MAIN(TEST(sse_follows_the_standard), TEST(any_split_of_a_stream_gives_the_same_events),
          TEST(any_split_of_a_text_is_redacted_alike), TEST(every_op_is_done_once_and_after_its_children),
          TEST(a_group_keeps_order_and_a_limit_names_itself), TEST(text_of_any_origin_is_made_safe),
          TEST(json_is_written_as_jansson_would), TEST(a_real_is_read_back_as_it_was),
          TEST(durations_are_read_as_people_write_them), TEST(loopback_urls_are_told_from_others),
          TEST(ids_of_one_millisecond_sort_by_age))
