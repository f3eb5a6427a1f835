#include "lib/base/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "lib/base/base.h"

DEFINE_AUTO(pcre2_code, pcre2_code_free)
DEFINE_AUTO(pcre2_match_data, pcre2_match_data_free)

static pcre2_code *compile(const char *pattern) {
    int code;
    size_t offset;
    AUTO(char) limited =
        xformat("(*LIMIT_MATCH=100000)%s", !*pattern || text_is(pattern, "*") ? ".*" : pattern);
    return pcre2_compile((PCRE2_SPTR)limited, PCRE2_ZERO_TERMINATED,
                         PCRE2_UTF | PCRE2_DOTALL | PCRE2_ANCHORED | PCRE2_ENDANCHORED, &code, &offset, NULL);
}

bool pattern_is_valid(const char *pattern) {
    AUTO(pcre2_code) regex = compile(pattern);
    return regex;
}

static int match(const char *pattern, const char *name) {
    AUTO(pcre2_code) regex = compile(pattern);
    AUTO(pcre2_match_data) data = pcre2_match_data_create(1, NULL);
    return pcre2_match(regex, (PCRE2_SPTR)name, strlen(name), 0, 0, data, NULL);
}

bool pattern_may_match(const char *pattern, const char *name) {
    return match(pattern, name) != PCRE2_ERROR_NOMATCH;
}

bool pattern_matches(const char *pattern, const char *name) {
    return match(pattern, name) >= 0;
}
