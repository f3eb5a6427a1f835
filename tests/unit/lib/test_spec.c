#include "lib/base/file.h"
#include "lib/spec/principal.h"
#include "lib/spec/rows.h"
#include "lib/spec/spec.h"
#include "tests/unit/unit.h"

#define MODEL(name, more)                                                                                    \
    "{'label': 'p/" name "', 'provider': 'p', 'protocol': 'chat', 'model': '" name                           \
    "', 'base_url': 'u', 'output_format': 'never'" more "}"

/* Single quotes stand for double ones. */
static json_t *json_of(const char *text) {
    AUTO(char) copy = xstrdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *json = NULL;
    assert_ok(json_parse(copy, strlen(copy), &json));
    return json;
}

static const char whole_spec[] =
    "{'format': 1, 'name': 'a', 'callers': [{'kind': 'member', 'name': 'b', 'token': 't', 'stores': "
    "['todo']}], 'egress': {'asks': true, 'allow': [{'host': '*.a.test', 'port': 443}]},"
    " 'peers': {'b': {'url': 'u', 'token': 't'}}, 'agents': {}, 'former_models': [" MODEL(
        "old",
        "") "],"
            " 'settings': {'model': " MODEL(
                "new",
                ", 'api_key': 'secret', 'temperature': 0") ","
                                                           "  'other_models': {'verify': " MODEL(
                                                               "judge",
                                                               "") "}, 'verify': {'on_failure': 'abort'}, "
                                                                   "'routing': {},"
                                                                   "  'limits': {'max_depth': 0, 'max_cost': "
                                                                   "0.5}, 'prompt': {'head': 'Now.'}}}";

static Spec *spec_of(const char *text) {
    AUTO(json_t) json = json_of(text);
    Spec *spec = NULL;
    assert_ok(spec_read(json, &spec));
    return spec;
}

static void a_spec_is_written_as_it_was_read(void **state) {
    AUTO(Spec) spec = spec_of(whole_spec);
    AUTO(json_t) written = rows_write(&spec_table, spec);
    assert_true(json_equal(written, spec->json));
}

static void a_spec_with_no_policy_allows_public_hosts(void **state) {
    AUTO(json_t) json = json_of(whole_spec);
    AUTO(Spec) spec = NULL;
    json_object_del(json, "egress");
    assert_ok(spec_read(json, &spec));
    assert_int_equal(egress_policy_judge(&spec->egress, &(Destination){"b.test", 443}), EGRESS_PUBLIC);
}

static void absent_limits_have_their_defaults(void **state) {
    AUTO(Spec) spec = spec_of(whole_spec);
    assert_int_equal(spec->settings->limits.max_repeats, 5);
    assert_int_equal(spec->tasks.limits.tasks_per_agent, 1);
}

static void a_model_outlives_its_spec(void **state) {
    Spec *spec = spec_of(whole_spec);
    AUTO(Model) model = model_keep(settings_other_model(spec->settings, "verify"));
    spec_release(spec);
    assert_string_equal(model->label, "p/judge");
}

static void only_a_front_door_may_lack_a_model(void **state) {
    AUTO(json_t) json = json_of("{'format': 1, 'name': 'a', 'callers': [], 'settings': {}}");
    AUTO(Spec) spec = NULL;
    assert_fails(spec_read(json, &spec), "settings.model is missing");
    assert_ok(spec_read_for_front_door(json, &spec));
}

static void pinned_settings_hold_no_key(void **state) {
    AUTO(Spec) spec = spec_of(whole_spec);
    AUTO(json_t) pinned = rows_write(&pinned_settings_table, spec->settings);
    AUTO(char) text = json_compact(pinned);
    assert_non_null(strstr(text, "Now."));
    assert_null(strstr(text, "secret"));
}

/* Earlier releases pinned an absent setting as null. */
static void pinned_settings_replace_the_current_ones(void **state) {
    AUTO(Spec) spec = spec_of(whole_spec);
    AUTO(json_t) pinned = json_of(
        "{'prompt': {'head': 'Then.'}, 'limits': {'max_depth': 2, 'max_iterations': 50, 'tool_timeout_ms': "
        "600000},"
        " 'output': null, 'history': null, 'plan': {}, 'thinking': null, 'verify': null, 'routing': null}");
    AUTO(Settings) resumed = NULL;
    assert_ok(settings_with_pinned(spec->settings, pinned, &resumed));
    assert_string_equal(resumed->prompt.head, "Then.");
    assert_true(resumed->plan && !resumed->verify && !resumed->routing.items);
    assert_true(resumed->limits.max_cost == 0 && resumed->limits.max_repeats == 5);
    assert_ptr_equal(resumed->model, spec->settings->model);
    assert_string_equal(spec->settings->prompt.head, "Now.");
}

static void a_principal_is_known_by_its_id(void **state) {
    static const Principal cases[] = {
        {PRINCIPAL_USER, "user:alice", "alice"},
        {PRINCIPAL_USER, "user:webhooks", "webhooks"},
        {PRINCIPAL_WEBHOOK, "user:webhook/push", "webhook/push"},
        {PRINCIPAL_PEER, "peer:writer", "writer"},
        {PRINCIPAL_SCHEDULE, "schedule:12ab", "12ab"},
        {PRINCIPAL_NOBODY, "alice", ""},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Principal principal = principal_of(cases[i].id);
        assert_int_equal(principal.kind, cases[i].kind);
        assert_string_equal(principal.name, cases[i].name);
    }
}

static void the_manual_has_the_current_keys(void **state) {
    static const char path[] = "docs/spec.md", mark[] = "<!-- The rest is generated. -->\n";
    AUTO_BUF page = {0};
    AUTO_BUF current = {0};
    assert_ok(file_read(path, MIB, &page));
    const char *at = strstr(buf_text(&page), mark);
    assert_non_null(at);
    buf_add(&current, page.data, (size_t)(at - page.data) + strlen(mark));
    rows_document(&spec_table, &current);
    if (getenv("UPDATE_DOCS"))
        assert_ok(file_write(path, current.data, current.length, 0644));
    else if (!text_is(buf_text(&page), buf_text(&current)))
        fail_msg("%s is out of date; run this test with UPDATE_DOCS=1", path);
}

UNIT_MAIN(TEST(a_spec_is_written_as_it_was_read), TEST(a_spec_with_no_policy_allows_public_hosts),
          TEST(absent_limits_have_their_defaults), TEST(a_model_outlives_its_spec),
          TEST(only_a_front_door_may_lack_a_model), TEST(pinned_settings_hold_no_key),
          TEST(pinned_settings_replace_the_current_ones), TEST(a_principal_is_known_by_its_id),
          TEST(the_manual_has_the_current_keys))
