#include "lib/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>
#include <unictype.h>
#include <unistr.h>

#include "lib/base/base.h"

bool text_is(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

const char *text_after(const char *text, const char *prefix) {
    size_t length = strlen(prefix);
    return text && strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

bool words_have(const char *words, const char *word) {
    size_t length = word ? strlen(word) : 0;
    for (const char *at = words; length && at && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

bool text_is_blank(const char *text) {
    return !text || !text[strspn(text, " \t\r\n\v\f")];
}

size_t text_cut(const char *text, size_t length, size_t limit) {
    if (length <= limit)
        return length;
    while (limit && ((unsigned char)text[limit] & 0xC0) == 0x80)
        limit--;
    return limit;
}

static bool is_control(ucs4_t c) {
    bool reorders = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    return (c < 0x20 && c != '\n' && c != '\t') || (c >= 0x7F && c < 0xA0) || reorders;
}

static void add_characters(Buf *buf, const char *text, size_t length, bool controls) {
    size_t copied = 0;
    for (size_t at = 0, size; at < length; at += size) {
        ucs4_t c;
        size = (size_t)u8_mbtouc(&c, (const uint8_t *)text + at, length - at);
        if (c != 0xFFFD && (controls || !is_control(c)))
            continue;
        buf_add(buf, text + copied, at - copied);
        if (c == 0xFFFD)
            buf_puts(buf, "\uFFFD");
        copied = at + size;
    }
    if (copied < length)
        buf_add(buf, text + copied, length - copied);
}

/* Most text is ASCII, which can be passed over a word at a time. */
bool text_is_utf8(const char *text, size_t length) {
    for (size_t at = 0, end; at < length; at = end) {
        for (uint64_t word; at + sizeof word <= length; at += sizeof word) {
            memcpy(&word, text + at, sizeof word);
            if (word & EACH_BYTE(0x80))
                break;
        }
        while (at < length && !(text[at] & 0x80))
            at++;
        for (end = at; end < length && text[end] & 0x80;)
            end++;
        if (end > at && u8_check((const uint8_t *)text + at, end - at))
            return false;
    }
    return true;
}

void text_add_repaired(Buf *buf, const char *text, size_t length) {
    add_characters(buf, text, length, true);
}

void text_add_printable(Buf *buf, const char *text, size_t length) {
    add_characters(buf, text, length, false);
}

void text_add_spelled_out(Buf *buf, const char *text, size_t length) {
    for (size_t at = 0, size; at < length; at += size) {
        ucs4_t c;
        size = (size_t)u8_mbtouc(&c, (const uint8_t *)text + at, length - at);
        if (is_control(c) || uc_is_general_category_withtable(c, UC_CATEGORY_MASK_Cf | UC_CATEGORY_MASK_Zl |
                                                                     UC_CATEGORY_MASK_Zp))
            buf_printf(buf, "\\u{%x}", c);
        else
            text_add_repaired(buf, text + at, size);
    }
}

void text_add_excerpt(Buf *buf, const char *text, size_t limit) {
    size_t start = buf->length, length = strnlen(text, limit + 1), kept = text_cut(text, length, limit);
    text_add_printable(buf, text, kept);
    for (size_t at = start; at < buf->length; at++)
        if (buf->data[at] == '\n' || buf->data[at] == '\t')
            buf->data[at] = ' ';
    if (kept < length)
        buf_puts(buf, "…");
}

static json_t *names_of(const json_t *names) {
    if (json_is_array(names))
        return json_share(names);
    json_t *keys = json_array();
    EACH_MEMBER(names, key, value)
        json_array_append_new(keys, json_string(key));
    return keys;
}

bool text_add_filled(Buf *buf, const char *text, const json_t *values) {
    for (const char *open, *close; (open = strstr(text, "${")) && (close = strchr(open, '}'));
         text = close + 1) {
        const json_t *value = json_object_getn(values, open + 2, (size_t)(close - open - 2));
        if (json_is_null(value))
            return false;
        buf_add(buf, text, (size_t)((value ? open : close + 1) - text));
        buf_puts(buf, json_string_value(value) ?: "");
    }
    buf_puts(buf, text);
    return true;
}

char *text_list(const json_t *names) {
    Buf list = {0};
    AUTO(json_t) all = names_of(names);
    EACH_ITEM(all, name)
        buf_printf(&list, "%s%s", name_index ? ", " : "", json_string_value(name) ?: "");
    return buf_take(&list);
}

enum { WORD_MAX = 64 };

/* Edits between two words, ignoring case; a swap of neighbours counts as one. */
static size_t edit_distance(const char *a, const char *b) {
    size_t rows = strlen(a), columns = strlen(b);
    if (rows >= WORD_MAX || columns >= WORD_MAX)
        return WORD_MAX;
    unsigned char cost[WORD_MAX][WORD_MAX];
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j) {
                bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
                best = (size_t)MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    return cost[rows][columns];
}

static void keep_closer(const char *word, const char *name, const char **closest, size_t *distance) {
    size_t edits = name ? edit_distance(word, name) : WORD_MAX;
    if (edits < *distance) {
        *distance = edits;
        *closest = name;
    }
}

const char *text_closest(const char *word, const json_t *names) {
    const char *closest = NULL;
    size_t distance = strlen(word) > 5 ? 3 : 2;
    EACH_ITEM(names, name)
        keep_closer(word, json_string_value(name), &closest, &distance);
    EACH_MEMBER(names, key, value)
        keep_closer(word, key, &closest, &distance);
    return closest;
}

static double unit_ms(const char *unit, size_t length) {
    static const struct {
        const char *spellings;
        double ms;
    } units[] = {
        {" ms ", 1},
        {" s sec secs second seconds ", 1e3},
        {" m min mins minute minutes ", 60e3},
        {" h hr hrs hour hours ", 3600e3},
        {" d day days ", 86400e3},
        {" w week weeks ", 604800e3},
    };
    AUTO(char) word = xformat(" %.*s ", (int)length, unit);
    for (size_t i = 0; i < COUNT(units); i++)
        if (strcasestr(units[i].spellings, word))
            return units[i].ms;
    return 0;
}

Error *duration_parse(const char *text, uint64_t *ms) {
    double total = 0;
    const char *at = text + strspn(text, " ");
    bool valid = *at;
    for (bool first = true; valid && *at; first = false) {
        char *end;
        double amount = strtod(at, &end);
        valid = end > at && (size_t)(end - at) == strspn(at, "0123456789.");
        const char *unit = end + strspn(end, " ");
        for (at = unit; isalpha((unsigned char)*at);)
            at++;
        double scale = first && !*unit ? 1e3 : unit_ms(unit, (size_t)(at - unit));
        total += amount * scale;
        valid = valid && scale > 0 && total < 1e14;
        at += strspn(at, " ");
    }
    if (!valid)
        return error_remedy(error_new(ERR_INVALID, "\"%s\" is not a duration", text),
                            "write it like 30s, 5m, 2h or 7d");
    *ms = (uint64_t)(total + 0.5);
    return NULL;
}

PRINTF(1) static ShortText short_text(const char *format, ...) {
    ShortText out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof out.text, format, args);
    va_end(args);
    return out;
}

static ShortText two_units(unsigned long large, char large_unit, unsigned long small, char small_unit) {
    return small ? short_text("%lu%c%lu%c", large, large_unit, small, small_unit)
                 : short_text("%lu%c", large, large_unit);
}

ShortText duration_text(uint64_t ms) {
    unsigned long s = ms / 1000;
    if (!s)
        return short_text("%lums", (unsigned long)ms);
    if (s < 60)
        return short_text(s < 10 ? "%.2gs" : "%.0fs", (double)ms / 1000);
    if (s < 3600)
        return two_units(s / 60, 'm', s % 60, 's');
    if (s < 86400)
        return two_units(s / 3600, 'h', s / 60 % 60, 'm');
    return two_units(s / 86400, 'd', s / 3600 % 24, 'h');
}

ShortText size_text(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    double amount = (double)bytes;
    for (; amount >= 1024 && unit + 1 < COUNT(units); unit++)
        amount /= 1024;
    return short_text(amount < 100 ? "%.3g %s" : "%.0f %s", amount, units[unit]);
}

ShortText time_text(int64_t unix_ms) {
    /* Logs and run objects ask many times a second. */
    static _Thread_local time_t last = -1;
    static _Thread_local ShortText stamp;
    time_t seconds = unix_ms / 1000;
    if (seconds != last) {
        struct tm parts;
        strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
        last = seconds;
    }
    return short_text("%s.%03dZ", stamp.text, (int)(unix_ms % 1000));
}
