#include "agentd/tools/web/document.h"

#include <yaml.h>

/* Values are counted before any is built. What an alias makes us copy counts too, by the piece of a key. */
enum { MAX_DEPTH = 128, MAX_VALUES = 1000000, KEY_PIECE_BYTES = 64 };

static Error *too_large(void) {
    return error_new(ERR_TOO_LARGE, "it passes the limit of %d values or %d levels", MAX_VALUES, MAX_DEPTH);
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

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* name to {value, levels} */
    int64_t deepest; /* level within the node that is being read */
    int64_t room;
} Reader;

static void reader_clear(Reader *reader) {
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    json_decref(reader->anchors);
}
#define AUTO_READER __attribute__((cleanup(reader_clear))) Reader

static void reader_open(Reader *reader, const char *text) {
    *reader = (Reader){.anchors = json_object(), .room = MAX_VALUES};
    yaml_parser_initialize(&reader->parser);
    yaml_parser_set_input_string(&reader->parser, (const unsigned char *)text, strlen(text));
}

static Error *fault(const char *problem, yaml_mark_t mark) {
    return error_new(ERR_INVALID, "not YAML: %s, on line %zu", problem, mark.line + 1);
}

static Error *next_event(Reader *reader) {
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event)
               ? NULL
               : fault(reader->parser.problem ?: "a fault", reader->parser.problem_mark);
}

static bool opens(const Reader *reader) {
    return reader->event.type == YAML_SEQUENCE_START_EVENT || reader->event.type == YAML_MAPPING_START_EVENT;
}

static bool closes(const Reader *reader) {
    return reader->event.type == YAML_SEQUENCE_END_EVENT || reader->event.type == YAML_MAPPING_END_EVENT;
}

static bool has_ended(const Reader *reader) {
    return reader->event.type == YAML_DOCUMENT_END_EVENT || reader->event.type == YAML_STREAM_END_EVENT;
}

/* In halves: a mapping's key and value make one. */
static Error *count_yaml_values(const char *text) {
    AUTO_READER reader;
    reader_open(&reader, text);
    bool in_mapping[MAX_DEPTH + 1] = {false};
    Error *err = NULL;
    for (int depth = 0, halves = 0; !(err = next_event(&reader)) && !has_ended(&reader);) {
        halves += closes(&reader) ? 0 : 2 - in_mapping[depth];
        depth += opens(&reader) - closes(&reader);
        if (depth > MAX_DEPTH || halves > 2 * MAX_VALUES)
            return too_large();
        if (opens(&reader))
            in_mapping[depth] = reader.event.type == YAML_MAPPING_START_EVENT;
    }
    return err;
}

static json_t *scalar_of(const yaml_event_t *event, bool is_key) {
    const char *text = (const char *)event->data.scalar.value;
    if (is_key || event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_text(text);
    if (!*text || text_is(text, "~"))
        return json_null();
    return json_loads(text, JSON_DECODE_ANY, NULL) ?: json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL) ?: json_text(text);
}

static Error *read_node(Reader *reader, int depth, bool is_key, json_t **out);

static Error *add_member(Reader *reader, json_t *object, const char *key, json_t *value) {
    reader->room -= 1 + (int64_t)strlen(key) / KEY_PIECE_BYTES;
    json_object_set(object, key, value);
    return reader->room < 0 ? too_large() : NULL;
}

/* "<<" names a mapping or a list of them, and the first to have a key gives it. */
static Error *merge(Reader *reader, json_t *object, json_t *merged) {
    AUTO(json_t) sources = json_is_array(merged) ? json_incref(merged) : json_pack("[O]", merged);
    Error *err = NULL;
    reader->room -= (int64_t)json_array_size(sources);
    EACH_ITEM(sources, source)
        EACH_MEMBER(err ? NULL : source, key, value)
            err = err ?: add_member(reader, object, key, json_object_get(object, key) ?: value);
    return err ?: reader->room < 0 ? too_large() : NULL;
}

static Error *read_members(Reader *reader, int depth, json_t *whole) {
    Error *err = NULL;
    while (!err && !(err = next_event(reader)) && !closes(reader)) {
        AUTO(json_t) key = NULL;
        AUTO(json_t) value = NULL;
        if (json_is_object(whole))
            err = read_node(reader, depth, true, &key) ?: next_event(reader);
        err = err ?: read_node(reader, depth, false, &value);
        const char *name = json_string_value(key) ?: "";
        if (!err && key)
            err = text_is(name, "<<") ? merge(reader, whole, value) : add_member(reader, whole, name, value);
        else
            json_array_append(whole, value);
    }
    return err;
}

static Error *read_alias(Reader *reader, int depth, json_t **out) {
    const json_t *anchor = jget(reader->anchors, (const char *)reader->event.data.alias.anchor);
    if (!anchor)
        return fault("an alias with no anchor before it", reader->event.start_mark);
    reader->deepest = MAX(reader->deepest, depth + jint(anchor, "levels"));
    if (reader->deepest > MAX_DEPTH)
        return too_large();
    *out = json_incref(json_object_get(anchor, "value"));
    return NULL;
}

/* The node that starts with the present event. */
static Error *read_node(Reader *reader, int depth, bool is_key, json_t **out) {
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth, out);
    bool is_scalar = event->type == YAML_SCALAR_EVENT, is_list = event->type == YAML_SEQUENCE_START_EVENT;
    AUTO(char) anchor = xstrdup((const char *)(is_scalar ? event->data.scalar.anchor
                                               : is_list ? event->data.sequence_start.anchor
                                                         : event->data.mapping_start.anchor));
    AUTO(json_t) value = is_scalar ? scalar_of(event, is_key) : is_list ? json_array() : json_object();
    int64_t deepest_before = reader->deepest;
    reader->deepest = depth;
    Error *err = is_scalar ? NULL : read_members(reader, depth + 1, value);
    if (err)
        return err;
    if (anchor)
        jset(reader->anchors, anchor,
             json_pack("{s:O, s:I}", "value", value, "levels", (json_int_t)(reader->deepest - depth)));
    reader->deepest = MAX(reader->deepest, deepest_before);
    *out = MOVE(value);
    return NULL;
}

static Error *parse_yaml(const char *text, json_t **out) {
    AUTO_READER reader;
    reader_open(&reader, text);
    Error *err = count_yaml_values(text);
    while (!err && !has_ended(&reader) && reader.event.type != YAML_DOCUMENT_START_EVENT)
        err = next_event(&reader);
    if (!err && has_ended(&reader))
        return error_new(ERR_INVALID, "it is empty");
    return err ?: next_event(&reader) ?: read_node(&reader, 0, false, out);
}

Error *document_parse(const char *text, json_t **out) {
    text = text_after(text, "\uFEFF") ?: text;
    if (text[strspn(text, " \t\r\n")] != '{')
        return parse_yaml(text, out);
    return count_json_values(text) > MAX_VALUES ? too_large() : json_parse(text, strlen(text), out);
}
