#include "agentd/model/output.h"

#include "lib/base/json_mend.h"
#include "lib/base/json_schema.h"

char *output_system_prompt(const char *system, const json_t *output) {
    AUTO(char) schema = json_compact(jget(output, "schema"));
    const char *description = jstr(output, "description");
    return xformat("%s%sYour final answer must be JSON alone, with no other text, that is valid by this "
                   "JSON Schema:\n%s%s%s",
                   system ?: "", text_is_blank(system) ? "" : "\n\n", schema, description ? "\n" : "",
                   description ?: "");
}

bool output_can_be_enforced(const json_t *output, const json_t *model, const json_t *tools) {
    bool able = jstr_is(model, "output_format", "always") ||
                (jstr_is(model, "output_format", "without_tools") && !json_array_size(tools));
    return able && jstr_is(jget(output, "schema"), "type", "object");
}

/* Models wrap their JSON in code fences and remarks. Narrows `*text` to it. The parse is strict, as the
 * caller gets this very text. */
static Error *find_json(const char **text, size_t *length, const json_t *schema, json_t **value) {
    Error *err = json_parse_strict(*text, *length, value);
    const char *brackets = jstr_is(schema, "type", "array") ? "[]" : "{}";
    const char *first = memchr(*text, brackets[0], *length), *last = memrchr(*text, brackets[1], *length);
    if (!err || !first || !last || last < first)
        return err;
    error_free(err);
    *text = first;
    *length = (size_t)(last - first) + 1;
    return json_parse_strict(*text, *length, value);
}

static bool was_repaired(const History *history) {
    for (size_t i = history->task; i < history->count; i++)
        if (history->entries[i].origin == FROM_FOLLOW_UP)
            return true;
    return false;
}

void output_check(const json_t *output, const History *history, json_t *reply) {
    if (jget(reply, "calls") || jget(reply, "error") || jbool(reply, "again"))
        return;
    const json_t *schema = jget(output, "schema");
    const char *text = jstr(reply, "text");
    size_t length = json_string_length(jget(reply, "text"));
    AUTO(json_t) value = NULL;
    AUTO(Error) fault = find_json(&text, &length, schema, &value) ?: json_schema_check(schema, value);
    if (!fault) {
        if (text != jstr(reply, "text") || length != json_string_length(jget(reply, "text")))
            json_object_set_new(reply, "result", json_textn(text, length));
    } else if (was_repaired(history) || jbool(reply, "server_ran_tools")) {
        json_t *message = json_textf("the answer does not fit the output schema: %s", fault->message);
        json_object_set_new(reply, "error",
                            json_pack("{s:s, s:o}", "code", "invalid_output", "message", message));
    } else {
        json_object_set_new(reply, "again", json_true());
        json_object_set_new(reply, "follow_up",
                            json_textf("That answer does not fit the JSON Schema: %s\nAnswer again, with the "
                                       "corrected JSON alone.",
                                       fault->message));
    }
}
