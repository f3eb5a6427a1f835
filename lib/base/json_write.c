/* Compact JSON. Every record, event and request passes through here, and jansson's own writer takes several
 * times as long: it decodes each character and checks each container for cycles. */
#include <float.h>
#include <stdio.h>

#include "lib/base/json_strings.h"

enum { REAL_BYTES = 32, SHORT_BYTES = 40 };

static void add_byte(Buf *buf, char byte) {
    if (buf->length + 1 >= buf->capacity)
        buf_reserve(buf, 1);
    buf->data[buf->length++] = byte;
}

static void add_escape(Buf *buf, unsigned char byte) {
    static const char letters[128] = {
        ['"'] = '"', ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (!letters[byte]) {
        buf_printf(buf, "\\u%04X", byte);
        return;
    }
    add_byte(buf, '\\');
    add_byte(buf, letters[byte]);
}

static void add_valid(Buf *buf, const char *text, size_t length) {
    add_byte(buf, '"');
    for (size_t at = 0; at < length;) {
        size_t size = json_plain_length(text + at, length - at);
        buf_add(buf, text + at, size);
        at += size;
        if (at < length)
            add_escape(buf, (unsigned char)text[at++]);
    }
    add_byte(buf, '"');
}

/* Most strings are keys and ids, which one pass copies. False, with nothing added, for any other. */
static bool add_short_ascii(Buf *buf, const char *text, size_t length) {
    if (length > SHORT_BYTES)
        return false;
    char *out = buf_reserve(buf, length + 2);
    for (size_t at = 0; at < length; at++) {
        unsigned char byte = (unsigned char)text[at];
        if (byte < ' ' || byte >= 0x80 || byte == '"' || byte == '\\')
            return false;
        out[at + 1] = (char)byte;
    }
    out[0] = out[length + 1] = '"';
    buf->length += length + 2;
    return true;
}

static void add_string(Buf *buf, const char *text, size_t length) {
    if (add_short_ascii(buf, text, length))
        return;
    if (text_is_utf8(text, length)) {
        add_valid(buf, text, length);
        return;
    }
    AUTO_BUF repaired = {0};
    text_add_repaired(&repaired, text, length);
    add_valid(buf, repaired.data, repaired.length);
}

static void add_integer(Buf *buf, json_int_t value) {
    char digits[24], *end = digits + sizeof digits, *at = end;
    for (uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value; at == end || rest; rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (value < 0)
        *--at = '-';
    buf_add(buf, at, (size_t)(end - at));
}

/* With as few digits as it takes to read it back, and gives their count. */
static size_t write_real(char text[REAL_BYTES], double real) {
    for (size_t digits = DBL_DIG;; digits++) {
        snprintf(text, REAL_BYTES, "%.*g", (int)digits, real);
        if (digits == DBL_DECIMAL_DIG || strtod(text, NULL) == real)
            return digits;
    }
}

/* A cost is written several times in a row, and finding its digits is slow. */
static void add_real(Buf *buf, double real) {
    static _Thread_local struct {
        double real;
        char text[REAL_BYTES];
    } last;
    if (real != last.real || real == 0) /* zero has two signs */
        write_real(last.text, last.real = real);
    buf_puts(buf, last.text);
    if (!strpbrk(last.text, ".e"))
        buf_puts(buf, ".0");
}

static size_t most_digits(const json_t *value, size_t digits) {
    EACH_ITEM(value, item)
        digits = most_digits(item, digits);
    EACH_MEMBER(value, key, member)
        digits = most_digits(member, digits);
    size_t own = json_is_real(value) ? write_real((char[REAL_BYTES]){0}, json_real_value(value)) : 0;
    return MAX(digits, own);
}

size_t json_exact_reals(const json_t *value) {
    return JSON_REAL_PRECISION(most_digits(value, DBL_DIG));
}

static void add_value(Buf *buf, const json_t *value) {
    char separator;
    switch (value ? json_typeof(value) : JSON_NULL) {
    case JSON_OBJECT:
        separator = '{';
        EACH_MEMBER(value, key, member) {
            add_byte(buf, separator);
            separator = ',';
            add_string(buf, key, strlen(key));
            add_byte(buf, ':');
            add_value(buf, member);
        }
        buf_puts(buf, separator == '{' ? "{}" : "}");
        break;
    case JSON_ARRAY:
        EACH_ITEM(value, item) {
            add_byte(buf, item_index ? ',' : '[');
            add_value(buf, item);
        }
        buf_puts(buf, json_array_size(value) ? "]" : "[]");
        break;
    case JSON_STRING:
        add_string(buf, json_string_value(value), json_string_length(value));
        break;
    case JSON_INTEGER:
        add_integer(buf, json_integer_value(value));
        break;
    case JSON_REAL:
        add_real(buf, json_real_value(value));
        break;
    default:
        buf_puts(buf, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
    }
}

void buf_json(Buf *buf, const json_t *value) {
    add_value(buf, value);
    buf_resize(buf, buf->length); /* add_byte() leaves the NUL to this */
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_sorted(Buf *buf, const json_t *value, size_t real_flags) {
    size_t count = json_object_size(value);
    if (count) {
        const char **keys = xmalloc(count * sizeof *keys), **next = keys;
        EACH_MEMBER(value, key, member)
            *next++ = key;
        qsort(keys, count, sizeof *keys, compare_keys);
        for (size_t i = 0; i < count; i++) {
            add_byte(buf, i ? ',' : '{');
            add_string(buf, keys[i], strlen(keys[i]));
            add_byte(buf, ':');
            add_sorted(buf, json_object_get(value, keys[i]), real_flags);
        }
        add_byte(buf, '}');
        free(keys);
    } else if (json_array_size(value)) {
        EACH_ITEM(value, item) {
            add_byte(buf, item_index ? ',' : '[');
            add_sorted(buf, item, real_flags);
        }
        add_byte(buf, ']');
    } else if (json_is_real(value)) {
        AUTO(char) text = json_dumps(value, JSON_ENCODE_ANY | real_flags);
        buf_puts(buf, text);
    } else {
        add_value(buf, value);
    }
}

void buf_json_sorted(Buf *buf, const json_t *value) {
    add_sorted(buf, value, json_exact_reals(value));
    buf_resize(buf, buf->length);
}

void buf_json_string(Buf *buf, const char *text, size_t length) {
    add_string(buf, text, length);
    buf_resize(buf, buf->length);
}
