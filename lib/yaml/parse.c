/* Builds the tree from libyaml's events. Limits are counted on the way, so nothing is ever written out in
 * order to be refused. */
#include "lib/yaml/yaml.h"

#include <unistr.h>
#include <yaml.h>

enum { MAX_TAB_REPAIRS = 20 };

typedef struct {
    Document *document;
    Report *report;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors;       /* name to its place in `anchored` */
    Buf anchored, pending; /* of Node *; `pending` holds the children of each open collection */
    const YamlRules *rules;
    size_t nodes, bytes;
} Parser;

static Spot spot_of(yaml_mark_t start, yaml_mark_t end) {
    return (Spot){start.line + 1, start.column + 1, end.line == start.line ? end.column - start.column : 1};
}

static Spot here(const Parser *parser) {
    return spot_of(parser->event.start_mark, parser->event.end_mark);
}

static bool advance(Parser *parser) {
    yaml_event_delete(&parser->event);
    return yaml_parser_parse(&parser->parser, &parser->event);
}

static bool within(Parser *parser, size_t amount, YamlLimit limit, const char *what) {
    if (amount <= limit.most)
        return true;
    parser->document->is_too_large = true;
    Problem *problem = report_add(parser->report, PROBLEM_ERROR, here(parser),
                                  "the file is past the limit of %zu %s", limit.most, what);
    if (limit.raised_by)
        problem_hint(problem, "%s raises it", limit.raised_by);
    return false;
}

/* Counts a node, which may be an alias of a whole subtree, against the limits. */
static bool charge(Parser *parser, const Node *node, size_t level) {
    const YamlRules *rules = parser->rules;
    parser->nodes += node->total_nodes;
    parser->bytes += node->total_bytes;
    return within(parser, level + node->height, rules->levels, "levels of nesting") &&
           within(parser, parser->nodes, rules->nodes, "nodes, with aliases written out") &&
           within(parser, parser->bytes, rules->bytes, "bytes of text, with aliases written out");
}

static void check_tag(Parser *parser, const yaml_char_t *tag) {
    const char *name = (const char *)tag;
    if (name && !parser->rules->is_lenient && !text_is(name, "!") && !text_after(name, "tag:yaml.org,2002:"))
        problem_hint(report_add(parser->report, PROBLEM_ERROR, here(parser), "unknown YAML tag %s", name),
                     "put text that starts with \"!\" in quotes");
}

static void keep_anchor(Parser *parser, const char *name, const Node *node) {
    if (!name)
        return;
    json_object_set_new(parser->anchors, name,
                        json_integer((json_int_t)(parser->anchored.length / sizeof node)));
    buf_add(&parser->anchored, &node, sizeof node);
}

static Node *start_node(Parser *parser, NodeKind kind) {
    Node *node = obstack_alloc(&parser->document->nodes, sizeof *node);
    *node = (Node){.at = here(parser), .kind = kind, .height = kind != NODE_SCALAR, .total_nodes = 1};
    return node;
}

static const Node *parse_alias(Parser *parser, size_t level) {
    const char *name = (const char *)parser->event.data.alias.anchor;
    if (!jget(parser->anchors, name)) {
        Problem *problem = report_add(parser->report, PROBLEM_ERROR, here(parser),
                                      "*%s needs an anchor &%s that ends before it", name, name);
        problem_hint(problem, "put text that starts with \"*\" in quotes");
        problem_suggest(problem, name, parser->anchors);
        return NULL;
    }
    const Node *node = ((const Node **)parser->anchored.data)[jint(parser->anchors, name)];
    return charge(parser, node, level) ? node : NULL;
}

static const Node *parse_scalar(Parser *parser, size_t level) {
    const __typeof__(parser->event.data.scalar) *scalar = &parser->event.data.scalar;
    Node *node = start_node(parser, NODE_SCALAR);
    bool typed = scalar->tag && *scalar->tag != '!' && !text_is((const char *)scalar->tag, YAML_STR_TAG);
    node->plain = typed || (!scalar->tag && scalar->style == YAML_PLAIN_SCALAR_STYLE);
    node->count = node->total_bytes = scalar->length;
    node->text = obstack_copy0(&parser->document->nodes, scalar->value, scalar->length);
    if (strlen(node->text) != node->count && !parser->rules->is_lenient)
        report_add(parser->report, PROBLEM_ERROR, node->at, "text cannot hold a NUL character");
    check_tag(parser, scalar->tag);
    keep_anchor(parser, (const char *)scalar->anchor, node);
    return charge(parser, node, level) ? node : NULL;
}

static bool is_merge_key(const Node *key) {
    return key->plain && text_is(node_text(key), "<<");
}

/* `lines` maps each key so far to its line. */
static bool accept_key(Parser *parser, const Node *key, json_t *lines) {
    Report *report = parser->report;
    if (parser->rules->is_lenient) {
        if (key->kind == NODE_SCALAR)
            json_object_set_new(lines, key->text, json_true());
        return key->kind == NODE_SCALAR;
    }
    if (key->kind != NODE_SCALAR) {
        problem_hint(report_add(report, PROBLEM_ERROR, key->at, "a key must be text"),
                     "put text that starts with \"{\" or \"[\" in quotes");
    } else if (jget(lines, key->text)) {
        problem_hint(report_add(report, PROBLEM_ERROR, key->at,
                                "\"%s\" is given twice, on line %u and line %u", key->text,
                                (unsigned)jint(lines, key->text), key->at.line),
                     is_merge_key(key) ? "write <<: [*first, *second]" : "keep one, or join them");
    } else if (strstr(key->text, "\u00A0")) {
        problem_hint(report_add(report, PROBLEM_ERROR, key->at, "this key holds a no-break space"),
                     "they come with pasted text; replace them with ordinary spaces");
    } else {
        json_object_set_new(lines, key->text, json_integer(key->at.line));
        return true;
    }
    return false;
}

static void add_merged(Parser *parser, const Node *source, json_t *lines, Buf *pairs) {
    if (source->kind != NODE_MAP) {
        if (!parser->rules->is_lenient)
            problem_hint(
                report_add(parser->report, PROBLEM_ERROR, source->at, "only mappings can be merged with <<"),
                "write <<: *anchor");
        return;
    }
    for (size_t i = 0; i < source->count; i++)
        if (!jget(lines, source->items[2 * i]->text)) {
            json_object_set_new(lines, source->items[2 * i]->text, json_true());
            buf_add(pairs, &source->items[2 * i], 2 * sizeof(Node *));
        }
}

/* A map's own keys beat merged ones, wherever they stand, and an earlier merged map beats a later one. */
static void collect_pairs(Parser *parser, const Node **items, size_t count, Buf *pairs) {
    AUTO(json_t) lines = json_object();
    for (size_t i = 0; i < count; i += 2)
        if (!accept_key(parser, items[i], lines))
            items[i] = NULL;
    for (size_t i = 0; i < count; i += 2) {
        const Node *key = items[i], *value = items[i + 1];
        if (key && !is_merge_key(key))
            buf_add(pairs, &items[i], 2 * sizeof(Node *));
        else if (key && value->kind != NODE_LIST)
            add_merged(parser, value, lines, pairs);
        else
            for (size_t j = 0; key && j < value->count; j++)
                add_merged(parser, value->items[j], lines, pairs);
    }
}

static void finish_collection(Parser *parser, Node *node, size_t start) {
    size_t size = parser->pending.length - start;
    const char *children = buf_text(&parser->pending) + start;
    AUTO_BUF pairs = {0};
    if (node->kind == NODE_MAP && size) {
        collect_pairs(parser, (const Node **)children, size / sizeof(Node *), &pairs);
        children = buf_text(&pairs);
        size = pairs.length;
    }
    node->items = obstack_copy(&parser->document->nodes, children, size);
    node->count = size / sizeof(Node *) / (node->kind == NODE_MAP ? 2 : 1);
    if (parser->pending.length)
        buf_resize(&parser->pending, start);
}

static const Node *parse_node(Parser *parser, size_t level);

static const Node *parse_collection(Parser *parser, size_t level) {
    const __typeof__(parser->event.data) *data = &parser->event.data;
    bool map = parser->event.type == YAML_MAPPING_START_EVENT;
    AUTO(char) anchor =
        xstrdup((const char *)(map ? data->mapping_start.anchor : data->sequence_start.anchor));
    check_tag(parser, map ? data->mapping_start.tag : data->sequence_start.tag);
    Node *node = start_node(parser, map ? NODE_MAP : NODE_LIST);
    size_t start = parser->pending.length;
    if (!charge(parser, node, level))
        return NULL;
    while (advance(parser)) {
        if (parser->event.type == (map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT)) {
            finish_collection(parser, node, start);
            keep_anchor(parser, anchor, node);
            return node;
        }
        const Node *child = parse_node(parser, level + 1);
        if (!child)
            break;
        buf_add(&parser->pending, &child, sizeof child);
        node->total_nodes += child->total_nodes;
        node->total_bytes += child->total_bytes;
        node->height = MAX((unsigned)node->height, child->height + 1U);
    }
    return NULL;
}

static const Node *parse_node(Parser *parser, size_t level) {
    if (parser->event.type == YAML_ALIAS_EVENT)
        return parse_alias(parser, level);
    return parser->event.type == YAML_SCALAR_EVENT ? parse_scalar(parser, level)
                                                   : parse_collection(parser, level);
}

static const Node *parse_stream(Parser *parser) {
    static const Node nothing = {.at = {1, 1, 1}, .plain = true, .text = ""};
    const Node *root = &nothing;
    while (advance(parser)) {
        if (parser->event.type == YAML_STREAM_END_EVENT)
            return root;
        if (parser->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        Spot start = here(parser);
        const Node *node = advance(parser) ? parse_node(parser, 0) : NULL;
        if (!node || parser->rules->is_lenient)
            return node;
        if (node_is_null(root))
            root = node;
        else if (!node_is_null(node))
            problem_hint(
                report_add(parser->report, PROBLEM_ERROR, start, "a second YAML document starts here"),
                "remove the \"---\"; a file holds one document");
    }
    return NULL;
}

static void report_tab(Report *report, Spot at) {
    problem_hint(report_add(report, PROBLEM_ERROR, at, "a tab is used for indentation"),
                 "YAML is indented with spaces");
}

/* libyaml stopped at a tab. Those before a comment or on a blank line are harmless and become spaces; the
 * rest are errors. Returns whether another try could get further. */
static bool repair_tabs(Report *report, Spot stop) {
    bool harmless = true;
    char *line = report_line(report, stop.line);
    for (unsigned number = stop.line; *line; number++) {
        size_t indent = strspn(line, " \t");
        bool empty = strchr("#\n", line[indent]);
        if (empty && (number == stop.line || *line == '\t') && memchr(line, '\t', indent)) {
            memset(line, ' ', indent);
        } else if (number == stop.line || *line == '\t') {
            report_tab(report, number == stop.line ? stop : (Spot){number, 1, 1});
            harmless = false;
        }
        line = strchrnul(line, '\n');
        line += *line != '\0';
    }
    return harmless;
}

static const char *syntax_hint(const char *problem) {
    static const char *const hints[][2] = {
        {"mapping values", "put text that holds \": \" in quotes, and check the indentation"},
        {"expected key", "check the indentation, and that quotes inside quoted text are escaped"},
        {"expected ':'", "a key needs a colon and a space after it; further lines of text need indenting"},
        {"expected '-'", "line the list's items up with one another"},
        {"expected ','", "close the bracket, or put the text in quotes"},
        {"escape", "in double quotes a backslash starts an escape; use single quotes"},
        {"hexdecimal", "in double quotes a backslash starts an escape; use single quotes"},
        {"end of stream", "close the quote"},
    };
    for (size_t i = 0; i < COUNT(hints); i++)
        if (strstr(problem, hints[i][0]))
            return hints[i][1];
    return "put text that starts with punctuation in quotes";
}

/* Returns whether to try again. */
static bool explain_failure(Parser *parser, bool may_repair) {
    const yaml_parser_t *state = &parser->parser;
    Report *report = parser->report;
    if (state->error == YAML_READER_ERROR) {
        problem_hint(report_add(report, PROBLEM_ERROR, report_spot_at(report, state->problem_offset), "%s",
                                state->problem),
                     "save the file as plain UTF-8 text");
        return false;
    }
    Spot at = spot_of(state->problem_mark, state->problem_mark);
    const char *line = report_line(report, at.line), *problem = state->problem ?: "cannot be read";
    if (line[strnlen(line, at.column - 1)] == '\t') {
        if (may_repair)
            return repair_tabs(report, at);
        report_tab(report, at);
        return false;
    }
    /* libyaml notices these only later; the fault is where the key or quote began. */
    if (state->context && (strstr(problem, "expected ':'") || strstr(problem, "end of stream") || !*line))
        at = spot_of(state->context_mark, state->context_mark);
    problem_hint(report_add(report, PROBLEM_ERROR, at, "invalid YAML: %s", problem), "%s",
                 text_after(line, "```") ? "remove the Markdown fence" : syntax_hint(problem));
    return false;
}

const Node *yaml_parse(Document *document, const YamlRules *rules) {
    Report *report = &document->report;
    obstack_specify_allocation(&document->nodes, 0, _Alignof(Node), xmalloc, free);
    document->has_nodes = true;
    const char *text = buf_text(&report->text);
    const char *invalid = (const char *)u8_check((const uint8_t *)text, report->text.length);
    if (invalid) {
        problem_hint(report_add(report, PROBLEM_ERROR, report_spot_at(report, (size_t)(invalid - text)),
                                "this character is not UTF-8"),
                     "save the file with the UTF-8 encoding");
        return NULL;
    }
    for (unsigned repairs = 0;; repairs++) {
        Parser parser = {.document = document, .report = report, .anchors = json_object(), .rules = rules};
        void *start = obstack_alloc(&document->nodes, 0);
        yaml_parser_initialize(&parser.parser);
        yaml_parser_set_input_string(&parser.parser, (const yaml_char_t *)buf_text(&report->text),
                                     report->text.length);
        const Node *root = parse_stream(&parser);
        bool again = parser.parser.error && explain_failure(&parser, repairs < MAX_TAB_REPAIRS);
        yaml_event_delete(&parser.event);
        yaml_parser_delete(&parser.parser);
        json_decref(parser.anchors);
        buf_clear(&parser.anchored);
        buf_clear(&parser.pending);
        if (!again)
            return root;
        obstack_free(&document->nodes, start);
    }
}

void document_clear(Document *document) {
    if (document->has_nodes)
        obstack_free(&document->nodes, NULL);
    report_clear(&document->report);
}
