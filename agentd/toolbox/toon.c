#include "agentd/toolbox/toon.h"

#include <ctype.h>

#include "lib/base/json_schema.h"

enum { INDENT = 2, DEPTH_LIMIT = 32 };
#define SIZE_LIMIT (4 * MIB)

bool toon_is_wanted(const char *patterns, const ToolCall *call) {
    if (!patterns)
        return false;
    AUTO(char) list = xstrdup(patterns);
    AUTO(json_t) forms = json_array();
    AUTO(json_t) name = json_textf("%s%s", call->toolset->config.prefix ?: "", call->tool->name);
    for (char *rest = list, *pattern; (pattern = strtok_r(rest, ", ", &rest));)
        json_array_append_new(forms, json_pack("{s:s}", "pattern", pattern));
    AUTO(json_t) schema = json_pack("{s:O}", "anyOf", forms);
    AUTO(Error) mismatch = json_schema_check(schema, name);
    return json_array_size(forms) && !mismatch;
}

static bool is_scalar(const json_t *value) {
    return !json_is_array(value) && !json_is_object(value);
}

static bool needs_quotes(const json_t *string) {
    const char *text = json_string_value(string);
    size_t length = json_string_length(string);
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)text[i]) || strchr(":\"\\[]{},", text[i]))
            return true;
    return !length || strchr(" -#", text[0]) || text[length - 1] == ' ' || text_is(text, "true") ||
           text_is(text, "false") || text_is(text, "null") ||
           (isdigit((unsigned char)text[0]) && strspn(text, "0123456789.eE+-") == length);
}

static void add_scalar(Buf *out, const json_t *value) {
    if (json_is_string(value) && !needs_quotes(value))
        buf_puts(out, json_string_value(value));
    else
        buf_json(out, value);
}

static void add_key(Buf *out, const char *key) {
    bool bare = *key && !isdigit((unsigned char)*key) && *key != '.';
    for (const char *at = key; *at; at++)
        bare = bare && (isalnum((unsigned char)*at) || *at == '_' || *at == '.');
    AUTO(json_t) quoted = json_string(key);
    if (bare)
        buf_puts(out, key);
    else
        buf_json(out, quoted);
}

static void start_line(Buf *out, int depth) {
    buf_printf(out, "\n%*s", depth * INDENT, "");
}

static bool is_table(const json_t *array) {
    const json_t *first = json_array_get(array, 0);
    EACH_ITEM(array, row) {
        if (!json_object_size(row) || json_object_size(row) != json_object_size(first))
            return false;
        EACH_MEMBER(row, key, cell)
            if (!is_scalar(cell) || !json_object_get(first, key))
                return false;
    }
    return first;
}

static void add_table(Buf *out, const json_t *rows, int depth) {
    const json_t *first = json_array_get(rows, 0);
    size_t column = 0;
    EACH_MEMBER(first, key, cell) {
        buf_puts(out, column++ ? "," : "{");
        add_key(out, key);
    }
    buf_puts(out, "}:");
    EACH_ITEM(rows, row) {
        start_line(out, depth + 1);
        column = 0;
        EACH_MEMBER(first, key, cell) {
            buf_puts(out, column++ ? "," : "");
            add_scalar(out, json_object_get(row, key));
        }
    }
}

static void add_value(Buf *out, const json_t *value, int depth);

static void add_array(Buf *out, const json_t *array, int depth) {
    bool flat = true;
    EACH_ITEM(array, item)
        flat = flat && is_scalar(item);
    buf_printf(out, "[%zu]", json_array_size(array));
    if (is_table(array)) {
        add_table(out, array, depth);
        return;
    }
    buf_puts(out, ":");
    EACH_ITEM(array, item) {
        if (!flat)
            start_line(out, depth + 1);
        buf_puts(out, !flat ? "- " : item_index ? "," : " ");
        add_value(out, item, depth + 1 + json_is_object(item));
    }
}

/* Starts where the line stands; further lines are at `depth`. */
static void add_value(Buf *out, const json_t *value, int depth) {
    if (is_scalar(value))
        add_scalar(out, value);
    else if (json_is_array(value))
        add_array(out, value, depth);
    size_t count = 0;
    EACH_MEMBER(value, key, member) {
        if (count++)
            start_line(out, depth);
        add_key(out, key);
        buf_puts(out, json_is_array(member) ? "" : is_scalar(member) ? ": " : ":");
        if (json_object_size(member))
            start_line(out, depth + 1);
        add_value(out, member, depth + json_is_object(member));
    }
}

static int depth_of(const json_t *value) {
    int deepest = 0, depth;
    EACH_ITEM(value, item)
        if ((depth = depth_of(item)) > deepest)
            deepest = depth;
    EACH_MEMBER(value, key, member)
        if ((depth = depth_of(member)) > deepest)
            deepest = depth;
    return deepest + 1;
}

bool toon_add(Buf *out, const json_t *text) {
    AUTO(json_t) value = NULL;
    if (json_string_length(text) <= SIZE_LIMIT)
        error_free(json_parse(json_string_value(text), json_string_length(text), &value));
    if ((!json_object_size(value) && !json_is_array(value)) || depth_of(value) > DEPTH_LIMIT)
        return false;
    add_value(out, value, 0);
    return true;
}
