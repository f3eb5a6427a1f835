/* A toolbox, opened from a spec. */
#include "agentd/toolbox/on_offer.h"
#include "lib/spec/rows.h"
#include "tests/unit/unit.h"

/* `toolsets` is JSON written with single quotes. */
static Spec *spec_with(const char *toolsets) {
    AUTO(char) text =
        xformat("{'format': 1, 'callers': [], 'name': 'a', 'settings': {'toolsets': [%s], "
                "'model': {'label': 'm', 'provider': 'scripted', 'protocol': 'scripted', 'model': 'm', "
                "'replies': [{'text': 'hi'}]}}}",
                toolsets);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    AUTO(json_t) json = NULL;
    Spec *spec = NULL;
    assert_ok(json_parse(text, strlen(text), &json));
    assert_ok(spec_read(json, &spec));
    return spec;
}

#define UNKNOWN_MODEL                                                                                        \
    "{'label': 'm', 'provider': 'p', 'protocol': 'later', 'model': 'm', 'base_url': 'unused'}"

static void malformed_options_are_named(void **state) {
    static const char *const cases[][2] = {
        {"{'type': 'think'}, {'type': 'fetch', 'timeout': 'soon'}",
         "settings.toolsets[1].timeout must be a number"},
        {"{'type': 'script', 'shell': {'go': {}}}", "settings.toolsets[0].shell.go.cmd is missing"},
        {"{'type': 'mcp', 'remote': 'x'}", "settings.toolsets[0].remote must be an object"},
        {"{'type': 'rag', 'name': 'r', 'strategies': []}",
         "settings.toolsets[0].strategies must be a list of at least one"},
        {"{'type': 'fetch', 'timeout': 5, 'from_a_later_version': 1}", ""},
        {"{'type': 'rag', 'name': 'r', 'strategies': [{'index': {'type': 'chunked-embeddings', 'family': "
         "'f', "
         "'recipe': 'r'}}]}",
         "settings.toolsets[0].strategies[0] needs a model"},
        {"{'type': 'shell', 'env': 5}", "settings.toolsets[0].env must be an object of strings"},
        {"{'type': 'handoff'}, {'type': 'later'}",
         "settings.toolsets[1].type is not a toolset that this agentd has"},
        {"{'type': 'builtin', 'name': 'later'}",
         "settings.toolsets[0].name is not a toolset that this agentd has"},
        {"{'type': 'think', 'model': " UNKNOWN_MODEL "}",
         "settings.toolsets[0].model.protocol is not one that this agentd speaks"},
        {"{'type': 'rag', 'name': 'r', 'strategies': [{'index': {'type': 'bm25', 'family': 'f', 'recipe': "
         "'r'}, "
         "'model': " UNKNOWN_MODEL "}]}",
         "settings.toolsets[0].strategies[0].model.protocol is not one that this agentd speaks"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(Spec) spec = spec_with(cases[i][0]);
        AUTO(Error) err = toolbox_check_spec(spec);
        assert_string_equal(err ? err->message : "", cases[i][1]);
    }
}

static void assert_json_rows_checked(const RowTable *table) {
    for (const Row *row = table->rows; row->member; row++)
        if (row->kind == ROW_IS_JSON && !row->check)
            fail_msg("%s.%s takes any JSON; give its row a .check", table->title, row->member);
        else if (row->table && row->table != table)
            assert_json_rows_checked(row->table);
}

static void no_key_takes_any_json(void **state) {
    assert_json_rows_checked(&spec_table);
    EACH_ROW(ToolsetType, toolset_types, type)
        if (type->own_options)
            assert_json_rows_checked(type->own_options);
}

static void a_malformed_toolset_leaves_the_others_working(void **state) {
    AUTO(Spec) spec =
        spec_with("{'type': 'filesystem'}, {'type': 'shell'}, {'type': 'fetch', 'timeout': 'soon'}");
    Toolbox *toolbox = toolbox_open(NULL, NULL, spec, NULL);
    assert_true(toolbox_is_ready(toolbox));
    assert_true(toolbox_has_tool(toolbox, "read_file"));
    assert_int_equal(json_array_size(toolbox_missing(toolbox)), 1);
    assert_string_equal(jstr(json_array_get(toolbox_missing(toolbox), 0), "error"),
                        "toolset fetch: timeout must be a number");
    assert_ok(AWAIT(NULL, toolbox_close_start(toolbox, AWAITED)));
}

static void an_unchanged_toolset_outlasts_its_first_toolbox(void **state) {
    AUTO(Spec) before = spec_with("{'type': 'filesystem'}, {'type': 'think'}");
    AUTO(Spec) after = spec_with("{'type': 'filesystem'}");
    Toolbox *old = toolbox_open(NULL, NULL, before, NULL), *new = toolbox_open(NULL, NULL, after, old);
    AUTO(json_t) arguments = json_pack("{s:s}", "path", "notes.md");
    ToolRequest request = {.name = "read_file", .arguments = arguments, .spec = after};
    CheckedCall first = {0}, second = {0};
    assert_ok(toolbox_check(old, (ToolView){0}, &request, &first));
    assert_ok(AWAIT(NULL, toolbox_close_start(old, AWAITED)));
    assert_ok(toolbox_check(new, (ToolView){0}, &request, &second));
    assert_ptr_equal(first.tool, second.tool);
    assert_false(toolbox_has_tool(new, "think"));
    checked_call_clear(&first);
    checked_call_clear(&second);
    assert_ok(AWAIT(NULL, toolbox_close_start(new, AWAITED)));
}

UNIT_MAIN(TEST(no_key_takes_any_json), TEST(malformed_options_are_named),
          TEST(a_malformed_toolset_leaves_the_others_working),
          TEST(an_unchanged_toolset_outlasts_its_first_toolbox))
