#include "lib/base/json_mend.h"

#include <ctype.h>
#include <float.h>
#include <math.h>

#define DIGITS "0123456789"

enum { ESCAPE_BYTES = 6 };

typedef struct {
    Buf *out;
    const char *copied, *end; /* the text before `copied` is in `out` */
} Mender;

static void replace(Mender *mender, const char *at, size_t length, const char *with) {
    buf_add(mender->out, mender->copied, (size_t)(at - mender->copied));
    buf_puts(mender->out, with);
    mender->copied = at + length;
}

/* The code unit of the \u escape at `at`, or -1. */
static long unit_at(const char *at, const char *end) {
    if (end - at < ESCAPE_BYTES || at[0] != '\\' || at[1] != 'u')
        return -1;
    char hex[] = {at[2], at[3], at[4], at[5], '\0'};
    return hex[strspn(hex, DIGITS "abcdefABCDEF")] ? -1 : strtol(hex, NULL, 16);
}

static const char *closing_quote(const char *at, const char *end) {
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at;
}

static bool is_key(const char *close, const char *end) {
    while (close < end && ++close < end && isspace((unsigned char)*close))
        continue;
    return close < end && *close == ':';
}

static void mend_string(Mender *mender, const char *at, const char *close) {
    bool refuses_nul = is_key(close, mender->end);
    while (at < close) {
        long unit = unit_at(at, close);
        if ((unit & ~0x3FF) == 0xD800 && (unit_at(at + ESCAPE_BYTES, close) & ~0x3FF) == 0xDC00) {
            at += 2 * ESCAPE_BYTES;
        } else if ((unit & ~0x7FF) == 0xD800 || (unit == 0 && refuses_nul)) {
            replace(mender, at, ESCAPE_BYTES, "\\ufffd");
            at += ESCAPE_BYTES;
        } else {
            at += *at == '\\' && at + 1 < close ? 2 : 1;
        }
    }
}

static bool is_long_integer(const char *word) {
    const char *digits = word + (*word == '-');
    if (*digits == '0' || digits[strspn(digits, DIGITS)])
        return false;
    errno = 0;
    return strtoll(word, NULL, 10) && errno == ERANGE;
}

bool json_is_long_integer(const json_t *value) {
    const char *text = json_string_value(value);
    return text && is_long_integer(text) && strlen(text) == json_string_length(value);
}

static bool is_infinite(const char *word) {
    const char *bare = word + (*word == '-');
    char *rest;
    return text_is(bare, "Infinity") ||
           (!bare[strspn(bare, DIGITS ".eE+-")] && isinf(strtod(word, &rest)) && !*rest);
}

/* Whether a double holds this integer exactly, as it does 1 followed by twenty zeros. */
static bool fits_a_real(const char *integer) {
    const char *digits = integer + (*integer == '-');
    const char *rest = digits + strnlen(digits, DBL_DIG);
    return !rest[strspn(rest, "0")];
}

static void mend_word(Mender *mender, const char *at, size_t length, bool is_bound) {
    AUTO(char) word = xstrndup(at, length);
    bool is_endless = is_infinite(word);
    if (!is_endless && !is_long_integer(word) && !text_is(word, "NaN"))
        return;
    AUTO(char) mended = NULL;
    if (is_endless && is_bound)
        mended = xformat("%.17g", *word == '-' ? -DBL_MAX : DBL_MAX);
    else if (!is_endless && *word != 'N' && (is_bound || fits_a_real(word)))
        mended = xformat("%s.0", word);
    else
        mended = xformat("\"%s\"", word);
    replace(mender, at, length, mended);
}

static bool names_a_bound(const char *open, const char *close) {
    static const char *const names[] = {"minimum",          "maximum",   "exclusiveMinimum",
                                        "exclusiveMaximum", "maxLength", "maxItems"};
    size_t length = (size_t)(close - open - 1);
    for (size_t i = 0; i < COUNT(names); i++)
        if (length == strlen(names[i]) && memcmp(open + 1, names[i], length) == 0)
            return true;
    return false;
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

bool json_mend(Buf *out, const char *text, size_t length) {
    const char *end = text + length;
    Mender mender = {.out = out, .copied = text, .end = end};
    if (length >= strlen("\uFEFF") && memcmp(text, "\uFEFF", strlen("\uFEFF")) == 0)
        replace(&mender, text, strlen("\uFEFF"), "");
    bool after_bound = false;
    for (const char *at = text, *next; at < end; at = next) {
        next = at + 1;
        if (*at == '"') {
            const char *close = closing_quote(at, end);
            mend_string(&mender, at, close);
            after_bound = names_a_bound(at, close);
            next = close + (close < end);
        } else if (is_in_word(*at)) {
            while (next < end && is_in_word(*next))
                next++;
            mend_word(&mender, at, (size_t)(next - at), after_bound);
        } else if (*at != ':' && !isspace((unsigned char)*at)) {
            after_bound = false;
        }
    }
    if (mender.copied == text)
        return false;
    replace(&mender, end, 0, "");
    return true;
}
