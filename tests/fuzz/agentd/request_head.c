// Dictionary: agentd/egress/request_head.c tests/unit/agentd/test_proxy.c
#include "agentd/egress/request_head.h"
#include "agentd/egress/proxy.h"
#include "lib/base/id.h"
#include "lib/net/url.h"
#include "tests/fuzz/fuzz.h"

static void require_one_line(const Error *err) {
    AUTO(char) text = proxy_refusal_text(err);
    for (const char *at = text; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
}

/* A company's proxy is told of the destination through a URL, which must not mean another host. */
static void require_same_in_url(const Destination *destination) {
    AUTO(char) url = xformat("http://%s", destination_text(destination).text);
    Destination read;
    AUTO(Error) err = destination_of_url(url, &read);
    REQUIRE(err || (text_is(read.host, destination->host) && read.port == destination->port));
}

void fuzz(const char *text, size_t length) {
    AUTO(Error) quoting = error_new(ERR_FAILED, "%s", text);
    require_one_line(quoting);
    RequestHead head, other;
    AUTO(Error) err = request_head_parse(text, length, &head);
    if (err || head.kind != HEAD_CONNECT) {
        REQUIRE(err || head.kind == HEAD_OTHER_METHOD || length < REQUEST_HEAD_LIMIT);
        return;
    }
    REQUIRE(head.length <= MIN(length, REQUEST_HEAD_LIMIT));
    REQUIRE(head.destination.port > 0 && head.destination.port <= PORT_MAX);
    REQUIRE(!*head.token || id_is_valid(head.token));
    require_same_in_url(&head.destination);
    REQUIRE(!request_head_parse(text, head.length, &other) && other.length == head.length);
    REQUIRE(text_is(other.destination.host, head.destination.host) && text_is(other.token, head.token));
    REQUIRE(!request_head_parse(text, head.length - 1, &other) && other.kind == HEAD_INCOMPLETE);
    REQUIRE(!request_head_parse(text, length % head.length, &other) && other.kind == HEAD_INCOMPLETE);
}
