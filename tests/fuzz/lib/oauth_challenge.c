// Dictionary: lib/oauth/challenge.c
#include "lib/oauth/challenge.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO_CHALLENGE challenge = challenge_parse(text);
    REQUIRE(challenge.is_bearer || !(challenge.error || challenge.resource_metadata || challenge.scope));
    if (!challenge.scope)
        return;
    REQUIRE(strlen(challenge.scope) <= SCOPES_MAX_BYTES && !strstr(challenge.scope, "  "));
    for (const char *at = challenge.scope; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
    AUTO(char) header = xformat("Basic realm=\"Bearer scope=x\", Bearer scope=\"%s\"", challenge.scope);
    AUTO_CHALLENGE again = challenge_parse(header);
    scopes_add(&again.scope, challenge.scope);
    REQUIRE(text_is(again.scope, challenge.scope));
}
