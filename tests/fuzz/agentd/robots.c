// The first line is a path, and the rest a robots.txt.
// Dictionary: agentd/tools/web/robots.c
#include "agentd/tools/web/robots.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    const char *robots = strchrnul(text, '\n');
    AUTO(char) target = xstrndup(text, (size_t)(robots - text));
    REQUIRE(robots_allow(robots, "me", target) || strcasestr(robots, "disallow"));
}
