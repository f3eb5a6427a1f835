/* Reading and combining the nodes of a YAML tree. */
#include <ctype.h>
#include <math.h>

#include "lib/yaml/yaml.h"

const char *node_text(const Node *node) {
    return node && node->kind == NODE_SCALAR ? node->text : NULL;
}

bool node_is_null(const Node *node) {
    const char *text = node_text(node);
    return !node || (text && node->plain && (!*text || text_is(text, "~") || !strcasecmp(text, "null")));
}

const Node *node_get(const Node *map, const char *key) {
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->count; i++)
        if (text_is(map->items[2 * i]->text, key))
            return map->items[2 * i + 1];
    return NULL;
}

static json_t *plain_number(const char *text) {
    const char *digits = text + (*text == '-' || *text == '+');
    bool padded = digits[0] == '0' && isdigit((unsigned char)digits[1]);
    if (padded || digits[strspn(digits, "0123456789.eE+-")])
        return NULL;
    char *end;
    errno = 0;
    long long whole = strtoll(text, &end, 10);
    if (!*end)
        return errno ? NULL : json_integer(whole);
    double real = strtod(text, &end);
    return *end || !isfinite(real) ? NULL : json_real(real);
}

json_t *node_scalar_json(const Node *node) {
    if (node_is_null(node))
        return json_null();
    if (node->plain && (!strcasecmp(node->text, "true") || !strcasecmp(node->text, "false")))
        return json_boolean(tolower((unsigned char)*node->text) == 't');
    return (node->plain ? plain_number(node->text) : NULL) ?: json_text(node->text);
}

static Node *new_node(Document *document, NodeKind kind, size_t slots) {
    Node *node = obstack_alloc(&document->nodes, sizeof *node);
    *node = (Node){.kind = kind};
    node->items = obstack_alloc(&document->nodes, slots * sizeof(Node *));
    return node;
}

const Node *node_overlay(Document *document, const Node *base, const Node *over) {
    if (base->kind != NODE_MAP || over->kind != NODE_MAP)
        return over;
    Node *merged = new_node(document, NODE_MAP, 2 * ((size_t)base->count + over->count));
    merged->at = base->at;
    merged->count = base->count;
    AUTO(json_t) places = json_object();
    for (size_t i = 0; i < 2 * (size_t)base->count; i++) {
        merged->items[i] = base->items[i];
        if (i % 2)
            json_object_set_new(places, base->items[i - 1]->text, json_integer((json_int_t)i));
    }
    for (size_t i = 0; i < over->count; i++) {
        const Node *key = over->items[2 * i], *value = over->items[2 * i + 1];
        size_t place = (size_t)jint(places, key->text);
        if (place) {
            merged->items[place] = node_overlay(document, merged->items[place], value);
        } else {
            merged->items[2 * (size_t)merged->count] = key;
            merged->items[2 * (size_t)merged->count++ + 1] = value;
        }
    }
    return merged;
}

static const Node *new_scalar(Document *document, const char *text, bool plain) {
    Node *node = new_node(document, NODE_SCALAR, 0);
    node->plain = plain;
    node->count = strlen(text);
    node->text = obstack_copy0(&document->nodes, text, node->count);
    return node;
}

const Node *node_from_json(Document *document, const json_t *value) {
    if (!json_is_object(value) && !json_is_array(value)) {
        AUTO(char) written = json_is_string(value) ? NULL : json_compact(value);
        return new_scalar(document, written ?: json_string_value(value), written);
    }
    size_t slots = json_array_size(value) + 2 * json_object_size(value), filled = 0;
    Node *node = new_node(document, json_is_array(value) ? NODE_LIST : NODE_MAP, slots);
    node->count = json_array_size(value) + json_object_size(value);
    EACH_ITEM(value, item)
        node->items[filled++] = node_from_json(document, item);
    EACH_MEMBER(value, key, member) {
        node->items[filled++] = new_scalar(document, key, false);
        node->items[filled++] = node_from_json(document, member);
    }
    return node;
}

json_t *node_json(const Node *node) {
    if (node->kind == NODE_SCALAR)
        return node_scalar_json(node);
    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    for (size_t i = 0; i < node->count; i++)
        if (node->kind == NODE_LIST)
            json_array_append_new(value, node_json(node->items[i]));
        else
            json_object_set_new(value, node->items[2 * i]->text, node_json(node->items[2 * i + 1]));
    return value;
}
