#include "agentd/tools/web/yaml_json.h"

#include <yaml.h>

/* Aliases can make a short text stand for a value without end. Long text counts as several nodes. */
enum { MAX_DEPTH = 128, MAX_NODES = 4000000, BYTES_PER_NODE = 32 };

static long text_cost(const yaml_node_t *node) {
    return node && node->type == YAML_SCALAR_NODE ? (long)(node->data.scalar.length / BYTES_PER_NODE) : 0;
}

static json_t *scalar_json(const yaml_node_t *node) {
    const char *text = (const char *)node->data.scalar.value;
    if (node->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_text(text);
    return !*text || text_is(text, "~") ? json_null() : json_loads(text, JSON_DECODE_ANY, NULL) ?: json_text(text);
}

static json_t *node_json(yaml_document_t *document, int index, int depth, long *budget) {
    const yaml_node_t *node = yaml_document_get_node(document, index);
    *budget = depth > MAX_DEPTH ? -1 : *budget - 1 - text_cost(node);
    if (!node || *budget < 0)
        return json_null();
    if (node->type == YAML_SCALAR_NODE)
        return scalar_json(node);
    if (node->type == YAML_SEQUENCE_NODE) {
        json_t *array = json_array();
        for (const int *item = node->data.sequence.items.start; item < node->data.sequence.items.top; item++)
            json_array_append_new(array, node_json(document, *item, depth + 1, budget));
        return array;
    }
    json_t *object = json_object();
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = yaml_document_get_node(document, pair->key);
        const char *name = key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "";
        *budget -= text_cost(key);
        AUTO(json_t) value = node_json(document, pair->value, depth + 1, budget);
        if (*budget < 0)
            break;
        if (text_is(name, "<<"))
            json_object_update_missing(object, value);
        else
            json_object_set(object, name, value);
    }
    return object;
}

Error *yaml_json_parse(const char *text, size_t length, json_t **out) {
    __attribute__((cleanup(yaml_parser_delete))) yaml_parser_t parser;
    yaml_document_t document;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, length);
    if (!yaml_parser_load(&parser, &document))
        return error_new(ERR_INVALID, "not YAML: %s, on line %zu", parser.problem ?: "a fault",
                         parser.problem_mark.line + 1);
    long budget = MAX_NODES;
    AUTO(json_t) value = node_json(&document, 1, 0, &budget);
    yaml_document_delete(&document);
    if (budget < 0)
        return error_new(ERR_TOO_LARGE, "it passes the limit of %d nodes or %d levels", MAX_NODES, MAX_DEPTH);
    *out = MOVE(value);
    return NULL;
}
