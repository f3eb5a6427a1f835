#include "lib/base/redact.h"

#include "lib/base/base.h"

enum { SECRET_MIN_LENGTH = 12 };

static json_t *secrets;        /* longest first, so one that contains another goes whole */
static bool opens_secret[256]; /* by first byte */

void redact_add_secret(const char *value) {
    size_t length = value ? strlen(value) : 0, at = 0;
    if (length < SECRET_MIN_LENGTH || json_array_has(secrets, value))
        return;
    secrets = secrets ?: json_array();
    while (json_string_length(json_array_get(secrets, at)) > length)
        at++;
    json_array_insert_new(secrets, at, json_string_nocheck(value));
    opens_secret[(unsigned char)value[0]] = true;
}

void redact_clear(void) {
    json_decref(MOVE(secrets));
    memset(opens_secret, 0, sizeof opens_secret);
}

size_t redact_longest(void) {
    return json_string_length(json_array_get(secrets, 0));
}

bool redact_finds(const char *text, size_t length) {
    EACH_ITEM(secrets, secret)
        if (memmem(text, length, json_string_value(secret), json_string_length(secret)))
            return true;
    return false;
}

/* The length of the secret that `text` starts with or, with `more`, may yet start with. */
static size_t secret_at(const char *text, size_t length, bool more) {
    EACH_ITEM(secrets, secret) {
        size_t size = json_string_length(secret);
        if ((size <= length || more) && memcmp(text, json_string_value(secret), MIN(size, length)) == 0)
            return size;
    }
    return 0;
}

size_t redact_add(Buf *out, const char *text, size_t length, bool more) {
    size_t used = 0, at = 0;
    while (at < length) {
        size_t size = opens_secret[(unsigned char)text[at]] ? secret_at(text + at, length - at, more) : 0;
        if (size > length - at)
            break;
        if (size) {
            buf_add(out, text + used, at - used);
            buf_puts(out, REDACTED);
            used = at + size;
        }
        at += size ?: 1;
    }
    buf_add(out, text + used, at - used);
    return at;
}

static json_t *redacted_string(const char *text, size_t length) {
    AUTO_BUF clean = {0};
    redact_add(&clean, text, length, false);
    return json_textn(buf_text(&clean), clean.length);
}

json_t *redact_text(const char *text) {
    return redacted_string(text, strlen(text));
}

json_t *redact_json(const json_t *value) {
    if (json_is_string(value) && redact_finds(json_string_value(value), json_string_length(value)))
        return redacted_string(json_string_value(value), json_string_length(value));
    json_t *copy = NULL;
    EACH_ITEM(value, item) {
        AUTO(json_t) clean = redact_json(item);
        if (clean != item)
            json_array_set(copy = copy ?: json_copy((json_t *)value), item_index, clean);
    }
    EACH_MEMBER(value, key, member) {
        AUTO(json_t) clean = redact_json(member);
        if (clean != member)
            json_object_set(copy = copy ?: json_copy((json_t *)value), key, clean);
    }
    return copy ?: json_share(value);
}
