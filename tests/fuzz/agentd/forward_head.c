// Dictionary: agentd/egress/forward_head.c agentd/egress/swap.c agentd/egress/byte_range.c
// agentd/egress/reply_filter.c lib/net/headers.c
/* The input is a method, a target and a request's headers, a line each. */
#include "agentd/egress/forward_head.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "\xff\xfe secret \xfd" /* no repaired line holds it */

static EgressRule hosts[] = {{.host = "api.test"}};
static Credential credential = {.variable = "KEY",
                                .value = SECRET,
                                .placeholder = PLACEHOLDER_PREFIX "00000000000000000000000000000001",
                                .hosts = {hosts, 1}};

static void forward(const json_t *lines, bool is_connected) {
    __attribute__((cleanup(forward_head_clear))) ForwardHead head = {.is_tls = is_connected};
    __attribute__((cleanup(reply_filter_clear))) ReplyFilter filter = {0};
    if (is_connected)
        head.destination = (Destination){"api.test", HTTPS_PORT};
    for (size_t i = 2; i < json_array_size(lines); i++)
        headers_add_line(&head.headers, fuzz_line(lines, i), strlen(fuzz_line(lines, i)));
    AUTO(Error) err =
        forward_head_parse(&head, fuzz_line(lines, 0), fuzz_line(lines, 1))
            ?: forward_head_swap(&head, &(EgressPolicy){.credentials = {&credential, 1}}, &filter.mask);
    if (err)
        return;
    reply_filter_prepare(&filter, &head.headers);
    bool may_have_secret = head.is_tls && text_is(head.destination.host, "api.test");
    REQUIRE(may_have_secret || !is_connected);
    REQUIRE(!strpbrk(head.method, " \t\r\n") && !strpbrk(head.path, " \t\r\n"));
    REQUIRE(!headers_get(&head.headers, "Content-Length") &&
            !headers_get(&head.headers, "Transfer-Encoding"));
    Destination named;
    REQUIRE(headers_count(&head.headers, "Host") == 1);
    REQUIRE(!destination_parse(headers_get(&head.headers, "Host"), head.destination.port, &named));
    REQUIRE(text_is(named.host, head.destination.host));
    EACH_OF(head.headers, header) {
        REQUIRE(!strpbrk(header->value, "\r\n"));
        REQUIRE(may_have_secret || !strstr(header->value, SECRET));
    }
}

void fuzz(const char *text, size_t length) {
    AUTO(json_t) lines = fuzz_lines(text, length);
    client_protocol_of(text, length);
    forward(lines, false);
    forward(lines, true);
}
