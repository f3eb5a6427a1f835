// What a tool host sends to the daemon.
// Dictionary: agentd/toolhost/wire.c lib/base/error.c
#include "agentd/toolhost/wire.h"
#include "tests/fuzz/fuzz.h"

static Error *receive(const char *text, size_t length, Buf *line) {
    int pair[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    AUTO_FD near = pair[0];
    REQUIRE(send(pair[1], text, length, MSG_DONTWAIT) == (ssize_t)length);
    close(pair[1]);
    Error *err = NULL;
    for (bool whole = false; !whole && !err;)
        err = wire_read_line(near, line, 2 * KIB, &whole);
    return err;
}

void fuzz(const char *text, size_t length) {
    AUTO_BUF line = {0};
    AUTO(json_t) result = NULL;
    AUTO(Error) err = receive(text, length, &line) ?: wire_parse_reply(line.data, line.length, &result) ?: wire_check_exit(result);
    if (err) {
        AUTO(json_t) described = error_to_json(err);
        require_storable(described);
        REQUIRE(err->kind < ERR_CANCELLED && error_http_status(err) >= 400);
    } else {
        int64_t number = jint_or(result, "status", jint_or(result, "signal", -1));
        REQUIRE(number >= 0 && number <= UINT8_MAX);
    }
}
