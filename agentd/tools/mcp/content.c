#include "agentd/tools/mcp/session.h"

static void add_string(Buf *text, const json_t *string) {
    buf_add(text, json_string_value(string), json_string_length(string));
}

static void add_binary(Buf *text, const char *what, const json_t *holder, const char *key) {
    buf_printf(text, "[%s: %s, %s, not shown]", what, jstr_or(holder, "mimeType", "binary"),
               size_text(json_string_length(jget(holder, key)) / 4 * 3).text);
}

static void add_block(Buf *text, const json_t *block) {
    const json_t *resource = jget(block, "resource");
    if (jstr(block, "text")) {
        add_string(text, jget(block, "text"));
    } else if (jstr(block, "data")) {
        add_binary(text, jstr_or(block, "type", "data"), block, "data");
    } else if (jstr(resource, "text")) {
        buf_printf(text, "[%s]\n", jstr_or(resource, "uri", "resource"));
        add_string(text, jget(resource, "text"));
    } else if (jstr(resource, "blob")) {
        add_binary(text, jstr_or(resource, "uri", "resource"), resource, "blob");
    } else {
        buf_json(text, block); /* a link, or a kind that is newer than we are */
    }
}

Error *mcp_result_text(const json_t *result, json_t **out) {
    AUTO_BUF text = {0};
    bool has_text = false;
    EACH_ITEM(jget(result, "content"), block) {
        buf_puts(&text, block_index ? "\n" : "");
        add_block(&text, block);
        has_text = has_text || jstr(block, "text");
    }
    if (!has_text && jget(result, "structuredContent")) { /* else the text repeats it */
        buf_puts(&text, text.length ? "\n" : "");
        buf_json(&text, jget(result, "structuredContent"));
    }
    if (jbool(result, "isError"))
        return error_new(ERR_FAILED, "%s", text.length ? text.data : "the tool failed, and did not say why");
    *out = json_textn(buf_text(&text), text.length);
    return NULL;
}
