#include <fcntl.h>

#include "agentd/toolhost/wire.h"
#include "tests/unit/unit.h"

static const char *const samples[] = {
    "{\"result\":{\"status\":0}}",
    "{\"result\":{\"signal\":9}}",
    "{\"result\":[\"é\\u0000\",null,1.5]}",
    "{\"error\":{\"code\":\"not_found\",\"message\":\"%s%n\",\"remedy\":\"look\"},\"kind\":4}",
    "{\"error\":1,\"kind\":12}",
};

static void add_mutant(Buf *line, uint64_t *seed) {
    static const char *const pieces[] = {
        "-", "1", "13", "255", "99999999999", ".5", "\"",   "{", "}",
        "[", "]", ",",  ":",   "null",        "\\", "\xff", "",  "\"status\":1,"};
    const char *sample = samples[random_below(seed, COUNT(samples))];
    for (const char *at = sample; *at; at++) {
        size_t roll = random_below(seed, 60);
        if (roll < 2)
            buf_puts(line, pieces[random_below(seed, COUNT(pieces))]);
        if (roll != 1)
            buf_add(line, at, 1);
    }
}

static void any_reply_is_a_result_or_a_harmless_error(void **state) {
    uint64_t seed = 5;
    size_t exits = 0, errors = 0;
    for (int round = 0; round < 50000; round++) {
        AUTO_BUF line = {0};
        AUTO(json_t) result = NULL;
        add_mutant(&line, &seed);
        AUTO(Error) err = wire_parse_reply(line.data, line.length, &result);
        if (err) {
            errors++;
            assert_null(result);
            assert_in_range(err->kind, ERR_FAILED, ERR_CANCELLED - 1);
        } else if (!(err = wire_check_exit(result))) {
            exits++;
            assert_int_equal(json_object_size(result), 1);
            assert_in_range(jint_or(result, "status", jint_or(result, "signal", -1)), 0, 255);
        }
    }
    assert_true(exits > 1000 && errors > 1000);
}

static void a_reply_survives_any_split(void **state) {
    uint64_t seed = 7;
    for (int round = 0; round < 300; round++) {
        int pair[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
        AUTO_FD near = pair[0];
        AUTO_FD far = pair[1];
        AUTO_BUF noise = {0};
        for (size_t left = random_below(&seed, 9000); left; left--)
            buf_add(&noise, &(char){(char)random_below(&seed, 256)}, 1);
        AUTO(json_t) sent = json_textn(buf_text(&noise), noise.length);
        AUTO_BUF reply = {0};
        AUTO_BUF line = {0};
        wire_add_reply(&reply, NULL, sent);
        buf_puts(&reply, "{\"result\":\"only the first counts\"}\n");
        bool whole = false;
        for (size_t at = 0; !whole;) {
            size_t length = random_below(&seed, 700);
            at += (size_t)write(far, reply.data + at, MIN(length, reply.length - at));
            assert_ok(wire_read_line(near, &line, MIB, &whole));
        }
        AUTO(json_t) received = NULL;
        assert_ok(wire_parse_reply(line.data, line.length, &received));
        assert_true(json_equal(sent, received));
    }
}

static void an_endless_or_unfinished_reply_is_refused(void **state) {
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    AUTO_FD near = pair[0];
    AUTO_BUF line = {0};
    bool whole;
    assert_int_equal(write(pair[1], "0123456789", 10), 10);
    assert_fails(wire_read_line(near, &line, 9, &whole), "larger than the limit");
    close(pair[1]);
    assert_fails(wire_read_line(near, &line, MIB, &whole), "stopped before the call ended");
}

UNIT_MAIN(TEST(any_reply_is_a_result_or_a_harmless_error), TEST(a_reply_survives_any_split),
          TEST(an_endless_or_unfinished_reply_is_refused))
