/* Patterns are looked for in the original bytes and overwritten in a copy, so matches that overlap are all
 * found. */
#include "agentd/egress/mask.h"

#include "lib/base/base64.h"
#include "lib/net/url.h"

static void add_pattern(Mask *mask, const char *pattern) {
    if (*pattern)
        text_list_add_once(&mask->patterns, pattern);
    mask->longest = MAX(mask->longest, strlen(pattern));
}

/* Each of `special` gets a backslash, or with `as_code` becomes \u00XX. */
static void add_escaped(Mask *mask, const char *text, const char *special, const char *as_code) {
    AUTO_BUF escaped = {0};
    for (; *text; text++)
        if (strchr(as_code, *text))
            buf_printf(&escaped, "\\u%04x", *text);
        else
            buf_printf(&escaped, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    add_pattern(mask, buf_text(&escaped));
}

void mask_add_text(Mask *mask, const char *text) {
    add_pattern(mask, text);
    AUTO(char) in_url = url_escape(text);
    if (text_is(in_url, text))
        return;
    add_pattern(mask, in_url);
    add_escaped(mask, text, "\"\\", "");
    add_escaped(mask, text, "\"\\/", "");   /* as PHP writes JSON */
    add_escaped(mask, text, "\"\\", "<>&"); /* as Go does */
}

/* Base64 turns three bytes into four digits, so a secret has one spelling for each of three offsets. The
 * digits at its ends are left out, since they depend on its neighbours. */
void mask_add_secret(Mask *mask, const char *secret) {
    size_t length = strlen(secret);
    if (length < MASK_SHORTEST_SECRET)
        return;
    mask_add_text(mask, secret);
    for (size_t offset = 0; offset < 3; offset++) {
        AUTO(char) shifted = xformat("%*s%s", (int)offset, "", secret);
        AUTO_BUF encoded = {0};
        base64_add_encoded(&encoded, shifted, offset + length);
        buf_resize(&encoded, (offset + length) * 4 / 3);
        mask_add_text(mask, encoded.data + (offset * 4 + 2) / 3);
    }
}

void mask_clear(Mask *mask) {
    text_list_clear(&mask->patterns);
    buf_clear(&mask->held);
    *mask = (Mask){0};
}

/* `copy` has the first `copied` bytes of `original`. Returns the furthest end of a match that starts in them,
 * or 0. */
static size_t overwrite(const Mask *mask, const char *original, size_t length, char *copy, size_t copied) {
    size_t furthest = 0;
    EACH_OF(mask->patterns, pattern) {
        size_t size = strlen(*pattern), at = 0;
        const char *match;
        for (; (match = memmem(original + at, length - at, *pattern, size)); at++) {
            at = (size_t)(match - original);
            if (at >= copied)
                break;
            memset(copy + at, '*', MIN(size, copied - at));
            furthest = MAX(furthest, at + size);
        }
    }
    return furthest;
}

void mask_text(const Mask *mask, char *text) {
    AUTO(char) original = xstrdup(text);
    overwrite(mask, original, strlen(text), text, strlen(text));
}

/* The length of the longest end of `data` with which a longer pattern starts. */
static size_t undecided_length(const Mask *mask, const char *data, size_t length) {
    size_t longest = 0;
    EACH_OF(mask->patterns, pattern)
        for (size_t size = MIN(strlen(*pattern) - 1, length); size > longest; size--)
            if (data[length - size] == **pattern && memcmp(data + length - size, *pattern, size) == 0) {
                longest = size;
                break;
            }
    return longest;
}

bool mask_stream(Mask *mask, const char *data, size_t length, bool more, Buf *out) {
    AUTO_BUF joined = mask->held;
    mask->held = (Buf){0};
    if (joined.length) {
        buf_add(&joined, data, length);
        data = joined.data;
        length = joined.length;
    }
    size_t ready = length - (more ? undecided_length(mask, data, length) : 0);
    buf_add(&mask->held, data + ready, length - ready);
    if (!ready)
        return false;
    buf_add(out, data, ready);
    char *copy = out->data + out->length - ready;
    memset(copy, '*', MIN(mask->covered, ready));
    size_t furthest = overwrite(mask, data, length, copy, ready);
    furthest = MAX(furthest, mask->covered);
    mask->covered = furthest - MIN(furthest, ready);
    return furthest;
}
