// Dictionary: lib/net/http_route.c lib/net/destination.c
/* The lines are a destination, a `no_proxy` list, and a proxy's URL. */
#include "lib/base/redact.h"
#include "lib/net/http_route.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) lines = fuzz_lines(text, length);
    AUTO(json_t) network =
        json_pack("{s:s,s:s}", "no_proxy", fuzz_line(lines, 1), "proxy", fuzz_line(lines, 2));
    http_set_network(network);
    redact_clear();
    AUTO(json_t) secrets = http_proxy_secrets();
    EACH_ITEM(secrets, secret)
        REQUIRE(json_string_length(secret));
    Destination destination;
    AUTO(Error) err = destination_parse(fuzz_line(lines, 0), 80, &destination);
    if (err)
        return;
    REQUIRE(!http_uses_proxy(&destination, true) || !destination_is_loopback(&destination));
    AUTO(char) longer = xformat("%s,%s", fuzz_line(lines, 1), destination_text(&destination).text);
    REQUIRE(no_proxy_covers(longer, &destination));
}
