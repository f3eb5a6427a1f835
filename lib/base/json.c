#include "lib/base/json.h"

#include <math.h>

#include "lib/base/json_mend.h"
#include "lib/base/json_strings.h"

/* This constructor is not in json_alloc.c, because the linker leaves out any file of lib.a that nothing
 * calls. */
__attribute__((constructor)) static void share_allocation_policy(void) {
    json_use_own_memory();
}

json_t *jget(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

const char *jstr(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

const char *jstr_or(const json_t *object, const char *key, const char *fallback) {
    return jstr(object, key) ?: fallback;
}

int64_t jint_or(const json_t *object, const char *key, int64_t fallback) {
    const json_t *value = json_object_get(object, key);
    if (json_is_real(value))
        return (int64_t)MAX(MIN(json_real_value(value), 9e18), -9e18);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

int64_t jint(const json_t *object, const char *key) {
    return jint_or(object, key, 0);
}

double jnum(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

bool jbool(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_true(value);
}

bool jstr_is(const json_t *object, const char *key, const char *text) {
    return text_is(jstr(object, key), text);
}

bool json_array_has(const json_t *array, const char *text) {
    EACH_ITEM(array, item)
        if (text_is(json_string_value(item), text))
            return true;
    return false;
}

json_t *json_share(const json_t *value) {
    return json_incref((json_t *)value);
}

void jset(json_t *object, const char *key, json_t *value) {
    if (value && !json_is_null(value))
        json_object_set_new_nocheck(object, key, value);
}

json_t *json_textn(const char *text, size_t length) {
    if (!text)
        return json_null();
    if (text_is_utf8(text, length))
        return json_stringn_nocheck(text, length);
    AUTO_BUF repaired = {0};
    text_add_repaired(&repaired, text, length);
    return json_stringn_nocheck(buf_text(&repaired), repaired.length);
}

json_t *json_text(const char *text) {
    return json_textn(text, text ? strlen(text) : 0);
}

json_t *json_textf(const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(char) text = xvformat(format, args);
    va_end(args);
    return json_text(text);
}

json_t *json_dollars(double usd) {
    return json_real(round(usd * 1e12) / 1e12);
}

/* Half of jansson's own limit, so that whatever is accepted can be wrapped, stored and read back. */
enum { MAX_DEPTH = 1024 };

bool json_is_deeper(const json_t *value, int levels) {
    if (levels < 0)
        return true;
    EACH_ITEM(value, item)
        if (json_is_deeper(item, levels - 1))
            return true;
    EACH_MEMBER(value, key, member)
        if (json_is_deeper(member, levels - 1))
            return true;
    return false;
}

Error *json_parse_strict(const char *text, size_t length, json_t **out) {
    json_error_t fault;
    json_t *value = json_load_long_strings(text, length)
                        ?: json_loadb(text ?: "", length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &fault);
    if (!value)
        return error_new(ERR_INVALID, "invalid JSON at line %d, column %d: %s", fault.line, fault.column,
                         fault.text);
    if (length > 2 * MAX_DEPTH && json_is_deeper(value, MAX_DEPTH)) {
        json_decref(value);
        return error_new(ERR_INVALID, "JSON is nested deeper than the limit of %d levels", MAX_DEPTH);
    }
    *out = value;
    return NULL;
}

Error *json_parse(const char *text, size_t length, json_t **out) {
    AUTO(Error) err = json_parse_strict(text, length, out);
    AUTO_BUF mended = {0};
    if (err && json_mend(&mended, text ?: "", length))
        return json_parse_strict(buf_text(&mended), mended.length, out);
    return MOVE(err);
}

size_t json_parse_cost(const char *text, size_t length) {
    enum { VALUE_BYTES = 96, CONTAINER_BYTES = 256 };
    size_t cost = 2 * length; /* a string is decoded, and then copied */
    bool in_string = false;
    for (const char *at = text; *(at += strcspn(at, in_string ? "\"\\" : "\",:[{")); at++) {
        if (*at == '"')
            in_string = !in_string;
        else if (*at == '\\')
            at += at[1] != '\0';
        else
            cost += *at == '[' || *at == '{' ? CONTAINER_BYTES : VALUE_BYTES;
    }
    return cost;
}

Error *json_parse_reply(const char *text, size_t length, json_t **out) {
    AUTO(Error) err = json_parse(text, length, out);
    if (!err || !length || text_is_utf8(text, length))
        return MOVE(err);
    AUTO_BUF repaired = {0};
    text_add_repaired(&repaired, text, length);
    return json_parse(repaired.data, repaired.length, out);
}

char *json_compact(const json_t *value) {
    Buf text = {0};
    buf_json(&text, value);
    return buf_take(&text);
}

char *json_pretty(const json_t *value) {
    return json_dumps(value ?: json_null(), JSON_ENCODE_ANY | json_exact_reals(value) | JSON_INDENT(2));
}
