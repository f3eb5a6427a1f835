#include "agentd/tools/web/document.h"

#include "lib/yaml/yaml.h"

/* Values are counted before any is built. */
enum { MAX_DEPTH = 128, MAX_VALUES = 1000000, MAX_TEXT_BYTES = 64 * MIB };

static Error *too_large(void) {
    return error_new(ERR_TOO_LARGE,
                     "with its references written out, it passes the limit of %d values or %d levels",
                     MAX_VALUES, MAX_DEPTH);
}

static size_t count_json_values(const char *text) {
    size_t count = 0;
    bool quoted = false;
    for (const char *at = text; *at; at++)
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else
            count += !quoted && (*at == ',' || *at == '[' || *at == '{');
    return count;
}

/* A key and its value are two nodes, and one value. */
static size_t count_yaml_values(const Node *node) {
    size_t count = 1, step = node->kind == NODE_MAP ? 2 : 1;
    for (size_t i = 0; node->kind != NODE_SCALAR && i < node->count; i++)
        count += count_yaml_values(node->items[step * i + step - 1]);
    return count;
}

static Error *parse_yaml(const char *text, json_t **out) {
    static const YamlRules rules = {.nodes.most = (size_t)2 * MAX_VALUES,
                                    .bytes.most = MAX_TEXT_BYTES,
                                    .levels.most = MAX_DEPTH,
                                    .is_lenient = true};
    AUTO_DOCUMENT document = {.report.path = xstrdup("its YAML")};
    buf_puts(&document.report.text, text);
    const Node *root = yaml_parse(&document, &rules);
    if (document.is_too_large || (root && count_yaml_values(root) > MAX_VALUES))
        return too_large();
    if (!root)
        return report_first_error(&document.report);
    if (node_is_null(root))
        return error_new(ERR_INVALID, "it is empty");
    *out = node_json(root);
    return NULL;
}

Error *document_parse(const char *text, json_t **out) {
    text = text_after(text, "\uFEFF") ?: text;
    if (text[strspn(text, " \t\r\n")] != '{')
        return parse_yaml(text, out);
    return count_json_values(text) > MAX_VALUES ? too_large() : json_parse(text, strlen(text), out);
}
