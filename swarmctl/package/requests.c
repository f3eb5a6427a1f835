/* What a package asks of the host: all that harmless.json does not list, so that a key which is added to the
 * agentfile later is asked about until somebody has judged it.
 *
 * There, an object lists keys ("*" is any, and "" a value that is no mapping), an array lists values, and
 *   prose   is any value without ${env.X}
 *   plain   is any value without a "$"
 *   model   is plain, and reads no file but the package's replies
 *   task    is one of the package's own Tasks */
#include "lib/base/embed.h"
#include "swarmctl/package/package.h"

EMBED(harmless_keys, "swarmctl/package/harmless.json");

enum { SHOWN_BYTES = 300 };

typedef struct {
    const json_t *manifest;
    json_t *requests;
} Review;

static void ask(Review *review, const char *path, const char *what, const char *text) {
    AUTO_BUF line = {0};
    text_add_excerpt(&line, path, SHOWN_BYTES);
    buf_printf(&line, ": %s", what);
    text_add_excerpt(&line, text, SIZE_MAX / 2);
    json_array_append_new(review->requests, json_text(line.data));
}

static void find_variables(Review *review, const char *path, const char *text, bool is_prose) {
    for (const char *at = text; (at = strchr(at, '$')); at++) {
        const char *braced = text_after(at, "${");
        size_t length = braced ? strcspn(at, "}\n") : strcspn(at, " /\n");
        AUTO(char) reference = xstrndup(at, MIN(length + (at[length] == '}'), SHOWN_BYTES));
        if (!is_prose || (braced && text_after(braced + strspn(braced, " \t"), "env")))
            ask(review, path, "the host variable ", reference);
    }
}

static void review_text(Review *review, const char *path, const char *text, const char *kind) {
    find_variables(review, path, text, text_is(kind, "prose"));
    if (text_is(kind, "model") && strcasestr(text, "scripted") && !text_is(text, PACKAGE_SCRIPTED_MODEL))
        ask(review, path, "replies from a file on the host, ", text);
    if (text_is(kind, "task") && !jget(jget(review->manifest, "tasks"), text))
        ask(review, path, "the outputs of another agent's Task, ", text);
}

static const char *reason_for(const char *path) {
    bool mounts = text_is(path, "agent.workspace") || text_is(path, "agent.volumes");
    return mounts ? "a host mount, " : "";
}

static const json_t *rule_for_member(const json_t *rule, const char *key) {
    if (json_is_string(rule))
        return rule;
    const json_t *own = *key ? jget(rule, key) : NULL;
    return jget(rule, "*") ?: own;
}

static void review_value(Review *review, const char *path, const json_t *value, const json_t *rule) {
    if (json_is_object(rule) && !json_is_object(value) && !json_is_array(value))
        rule = jget(rule, "");
    bool is_listed = json_is_string(value) && json_array_has(rule, json_string_value(value));
    if (json_is_null(value) || is_listed)
        return;
    if (!rule || json_is_array(rule)) {
        AUTO(char) text = json_compact(value);
        ask(review, path, reason_for(path), text);
        return;
    }
    if (json_is_string(value))
        review_text(review, path, json_string_value(value), json_string_value(rule));
    EACH_ITEM(value, item)
        review_value(review, path, item, rule);
    EACH_MEMBER(value, key, member) {
        AUTO(char) inner = xformat("%s.%s", path, key);
        find_variables(review, inner, key, true);
        review_value(review, inner, member, rule_for_member(rule, key));
    }
}

json_t *package_requests(const json_t *manifest) {
    AUTO(json_t) harmless = json_loads(harmless_keys, 0, NULL);
    Review review = {manifest, json_array()};
    EACH_MEMBER(harmless, section, rule)
        if (jget(manifest, section))
            review_value(&review, section, jget(manifest, section), rule);
    return review.requests;
}
