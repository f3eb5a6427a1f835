/* Each long string is replaced by a placeholder, a NUL and its index, which is swapped back after the parse.
 * A text in which a short string could be mistaken for a placeholder is left to jansson. */
#include "lib/base/json_strings.h"

#include <ctype.h>
#include <unistr.h>

enum { LONG_BYTES = 256, HEX_DIGITS = 4 };
#define PLACEHOLDER "\\u0000"

static bool is_plain(unsigned char byte) {
    return byte >= ' ' && byte != '"' && byte != '\\';
}

/* Nonzero if a byte of `word` is less than `bound`, which is at most 128. */
static uint64_t has_less(uint64_t word, unsigned bound) {
    return (word - EACH_BYTE(bound)) & ~word & EACH_BYTE(0x80);
}

size_t json_plain_length(const char *text, size_t length) {
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        if (has_less(word, ' ') | has_less(word ^ EACH_BYTE('"'), 1) | has_less(word ^ EACH_BYTE('\\'), 1))
            break;
    }
    while (at < length && is_plain((unsigned char)text[at]))
        at++;
    return at;
}

/* The code unit of the \uXXXX at `*at`, which it passes; or -1. */
static long read_unit(const char **at, const char *end) {
    char digits[HEX_DIGITS + 1] = {0};
    if (end - *at < 2 + HEX_DIGITS || memcmp(*at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, *at + 2, HEX_DIGITS);
    *at += 2 + HEX_DIGITS;
    return strspn(digits, "0123456789abcdefABCDEF") == HEX_DIGITS ? strtol(digits, NULL, 16) : -1;
}

/* Writes the escape at `*at`, and passes it. Returns the bytes written, or 0 if it is not valid. */
static size_t decode_escape(const char **at, const char *end, char *out) {
    static const char meanings[256] = {['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
                                       ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t'};
    if (**at == '\\' && (*out = meanings[(unsigned char)(*at)[1]])) {
        *at += 2;
        return 1;
    }
    long code = read_unit(at, end);
    if (code >> 10 == 0xD800 >> 10) {
        long low = read_unit(at, end);
        code = low >> 10 == 0xDC00 >> 10 ? 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00) : -1;
    }
    return code < 0 ? 0 : (size_t)MAX(u8_uctomb((uint8_t *)out, (ucs4_t)code, 4), 0);
}

/* From between its quotes. NULL if it is not valid. */
static json_t *decode(const char *at, const char *end) {
    AUTO(char) text = xmalloc((size_t)(end - at));
    size_t length = 0;
    while (at < end) {
        size_t size = json_plain_length(at, (size_t)(end - at));
        memcpy(text + length, at, size);
        at += size;
        if (!size && !(size = decode_escape(&at, end, text + length)))
            return NULL;
        length += size;
    }
    return text_is_utf8(text, length) ? json_stringn_nocheck(text, length) : NULL;
}

/* The closing quote of the string whose content starts at `start`, or NULL. */
static const char *string_end(const char *start, const char *end) {
    for (const char *quote = start; (quote = memchr(quote, '"', (size_t)(end - quote))); quote++) {
        const char *escapes = quote;
        while (escapes > start && escapes[-1] == '\\')
            escapes--;
        if ((quote - escapes) % 2 == 0)
            return quote;
    }
    return NULL;
}

static bool is_key(const char *after, const char *end) {
    while (after < end && isspace((unsigned char)*after))
        after++;
    return after < end && *after == ':';
}

/* Fills `rest` with the text without its long strings, and `strings` with those. */
static bool take_strings(const char *text, const char *end, Buf *rest, json_t *strings) {
    const char *copied = text, *start;
    for (const char *at = text; (start = memchr(at, '"', (size_t)(end - at)));) {
        const char *stop = string_end(++start, end);
        if (!stop)
            return false;
        at = stop + 1;
        size_t size = (size_t)(stop - start);
        if (size >= LONG_BYTES && !is_key(at, end)) {
            buf_add(rest, copied, (size_t)(start - copied));
            buf_printf(rest, PLACEHOLDER "%zu", json_array_size(strings));
            copied = stop;
            if (json_array_append_new(strings, decode(start, stop)) < 0)
                return false;
        } else if (size >= strlen(PLACEHOLDER) && memcmp(start, PLACEHOLDER, strlen(PLACEHOLDER)) == 0) {
            return false;
        }
    }
    if (!json_array_size(strings))
        return false;
    buf_add(rest, copied, (size_t)(end - copied));
    return true;
}

/* Gives the string that `value` stands for, or else `value`, with the strings put back below it. Borrowed. */
static json_t *put_back(json_t *value, const json_t *strings) {
    if (json_string_length(value) && !*json_string_value(value))
        return json_array_get(strings, strtoul(json_string_value(value) + 1, NULL, 10));
    EACH_ITEM(value, item) {
        json_t *whole = put_back(item, strings);
        if (whole != item)
            json_array_set(value, item_index, whole);
    }
    EACH_MEMBER(value, key, member) {
        json_t *whole = put_back(member, strings);
        if (whole != member)
            json_object_iter_set(value, json_object_key_to_iter(key), whole);
    }
    return value;
}

json_t *json_load_long_strings(const char *text, size_t length) {
    if (length < 4 * LONG_BYTES)
        return NULL;
    AUTO_BUF rest = {0};
    AUTO(json_t) strings = json_array();
    if (!take_strings(text, text + length, &rest, strings))
        return NULL;
    AUTO(json_t) value = json_loadb(rest.data, rest.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    return json_incref(put_back(value, strings));
}
