// Dictionary: lib/net/destination.c lib/net/address.c lib/spec/egress_policy.c
/* The first line is a destination, and the second a rule. */
#include <arpa/inet.h>

#include "lib/spec/egress_policy.h"
#include "tests/fuzz/fuzz.h"

static void require_canonical(const Destination *destination) {
    Destination again;
    REQUIRE(!destination_parse(destination_text(destination).text, 0, &again));
    REQUIRE(text_is(again.host, destination->host) && again.port == destination->port);
    REQUIRE(destination_is_address(destination) || !inet_aton(destination->host, &(struct in_addr){0}));

    EgressRule entry;
    REQUIRE(!egress_rule_parse(egress_allow_entry(destination).text, &entry));
    REQUIRE(egress_rule_is_exact(&entry) && egress_rule_covers(&entry, destination));
    free(entry.host);
}

void fuzz(const char *text, size_t length) {
    AUTO(json_t) lines = fuzz_lines(text, length);
    Destination destination = {"a.test", 443};
    error_free(destination_of_url(fuzz_line(lines, 0), &destination));
    error_free(destination_parse(fuzz_line(lines, 0), 443, &destination));
    require_canonical(&destination);

    EgressRule rule, again;
    AUTO(Error) err = egress_rule_parse(fuzz_line(lines, 1), &rule);
    if (err)
        return;
    AUTO(char) written = egress_rule_text(&rule);
    REQUIRE(!egress_rule_parse(written, &again) && text_is(again.host, rule.host) && again.port == rule.port);
    EgressPolicy policy = {.allows_public = true, .allow = {&rule, 1}, .deny = {&again, 1}};
    REQUIRE(egress_rules_include(&policy.deny, &rule));
    REQUIRE((egress_policy_judge(&policy, &destination) == EGRESS_DENIED) ==
            egress_rule_covers(&rule, &destination));
    free(rule.host);
    free(again.host);
}
