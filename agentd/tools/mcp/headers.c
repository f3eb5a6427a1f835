/* The HTTP headers that repeat parts of an MCP message, so that a proxy can route it without reading it. */
#include "agentd/tools/mcp/http.h"
#include "lib/base/base64.h"

#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"
#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

static bool is_plain(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] < ' ' || (unsigned char)text[i] > '~')
            return false;
    return !(length && (text[0] == ' ' || text[length - 1] == ' ')) &&
           !(text_after(text, ENCODED_START) && text_ends_with(text, ENCODED_END));
}

static json_t *header_value(const json_t *value) {
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    if (json_is_number(value))
        return json_is_real(value) ? json_textf("%.0f", json_real_value(value))
                                   : json_textf("%lld", json_integer_value(value));
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    if (!text || is_plain(text, length))
        return text ? json_share(value) : NULL;
    AUTO_BUF encoded = {0};
    base64_add_encoded(&encoded, text, length);
    return json_textf(ENCODED_START "%s" ENCODED_END, buf_text(&encoded));
}

void mcp_add_mirror_headers(json_t *headers, const json_t *message, const json_t *tool) {
    json_object_set(headers, "Mcp-Method", jget(message, "method"));
    json_object_set_new(headers, "Mcp-Name", header_value(jget(tool, "remote_name")));
    EACH_MEMBER(jget(tool, "mirrored"), name, path) {
        const json_t *value = jget(jget(message, "params"), "arguments");
        EACH_ITEM(path, step)
            value = jget(value, json_string_value(step));
        json_object_set_new(headers, name, header_value(value));
    }
}

static Error *add_mark(const json_t *schema, const json_t *path, json_t *found) {
    const char *name = jstr_or(schema, "x-mcp-header", "");
    if (!json_array_size(path))
        return error_new(ERR_INVALID, "x-mcp-header \"%s\" is not on a plain property", name);
    if (!*name || name[strspn(name, TOKEN_CHARACTERS)])
        return error_new(ERR_INVALID, "x-mcp-header \"%s\" cannot name a header", name);
    if (!jstr_is(schema, "type", "string") && !jstr_is(schema, "type", "integer") &&
        !jstr_is(schema, "type", "boolean"))
        return error_new(ERR_INVALID, "x-mcp-header \"%s\" is not on a string, integer or boolean", name);
    AUTO(char) header = xformat("Mcp-Param-%s", name);
    EACH_MEMBER(found, other, other_path)
        if (strcasecmp(other, header) == 0)
            return error_new(ERR_INVALID, "x-mcp-header \"%s\" is used twice", name);
    json_object_set_new(found, header, json_deep_copy(path));
    return NULL;
}

static bool holds_data(const char *keyword) {
    return words_have("default examples const enum", keyword);
}

/* `path` is NULL below anything but `properties`. */
static Error *find_marks(const json_t *schema, json_t *path, json_t *found) {
    Error *err = jget(schema, "x-mcp-header") ? add_mark(schema, path, found) : NULL;
    EACH_ITEM(schema, item)
        err = err ?: find_marks(item, NULL, found);
    EACH_MEMBER(schema, keyword, part)
        if (!text_is(keyword, "properties") && !holds_data(keyword))
            err = err ?: find_marks(part, NULL, found);
    EACH_MEMBER(jget(schema, "properties"), name, property) {
        json_array_append_new(path, json_string(name));
        err = err ?: find_marks(property, path, found);
        json_array_remove(path, json_array_size(path) - 1);
    }
    return err;
}

Error *mcp_mirrored_arguments(const json_t *schema, json_t **out) {
    AUTO(json_t) found = json_object();
    AUTO(json_t) path = json_array();
    Error *err = find_marks(schema, path, found);
    if (!err)
        *out = MOVE(found);
    return err;
}
