/* A run's question as an MCP form, and the filled-in form as its answer. */
#include "agentd/adapters/mcp/server.h"

/* A key is the question's id, a colon, and the one field of the form that holds the answer; or none, if the
 * whole form is the answer. */
#define APPROVE "approve"
#define ANSWER "answer"

/* A form holds only plain fields. The caller owns the result, which is NULL if this is not one. */
static json_t *field_of(const json_t *schema) {
    bool is_choice = json_is_string(json_array_get(jget(schema, "enum"), 0));
    const char *type = jstr_or(schema, "type", is_choice ? "string" : "");
    if (!text_is(type, "string") && !text_is(type, "number") && !text_is(type, "integer") &&
        !text_is(type, "boolean"))
        return NULL;
    static const char *const kept[] = {"title",   "description", "minimum",
                                       "maximum", "minLength",   "maxLength"};
    json_t *field = json_pack("{s:s, s:O*}", "type", type, "enum", is_choice ? jget(schema, "enum") : NULL);
    for (size_t i = 0; i < COUNT(kept); i++)
        jset(field, kept[i], json_incref(jget(schema, kept[i])));
    return field;
}

static json_t *whole_form(const json_t *schema) {
    AUTO(json_t) fields = json_object();
    EACH_MEMBER(jget(schema, "properties"), name, property)
        jset(fields, name, field_of(property));
    if (!json_object_size(fields) || json_object_size(fields) != json_object_size(jget(schema, "properties")))
        return NULL;
    return json_pack("{s:s, s:O, s:O*}", "type", "object", "properties", fields, "required",
                     jget(schema, "required"));
}

/* Even an approval has a field to fill in, since some clients accept an empty form unasked. */
static json_t *one_field_form(const Question *question, const char *name) {
    json_t *field = question->is_approval ? json_pack("{s:s, s:s}", "type", "boolean", "title", "Approve")
                                          : field_of(question->schema);
    field = field ?: json_pack("{s:s}", "type", "string");
    return json_pack("{s:s, s:{s:o}, s:[s]}", "type", "object", "properties", name, field, "required", name);
}

json_t *mcp_question_form(const Question *question, char **key) {
    json_t *form = question->is_approval ? NULL : whole_form(question->schema);
    const char *name = "";
    if (!form) {
        name = question->is_approval ? APPROVE : ANSWER;
        form = one_field_form(question, name);
    }
    AUTO(char) text = adapter_question_text(question);
    *key = xformat("%s:%s", question->id, name);
    return json_pack("{s:s, s:o}", "message", text, "requestedSchema", form);
}

void mcp_question_add_answer(json_t *answers, const char *key, const json_t *response) {
    size_t length = strcspn(key, ":");
    const char *name = key[length] ? key + length + 1 : APPROVE;
    json_t *form = jstr_is(response, "action", "accept") ? jget(response, "content") : NULL;
    json_t *value = *name ? jget(form, name) : form;
    json_t *reply = text_is(name, APPROVE) || !value ? json_pack("{s:b}", "approve", json_is_true(value))
                                                     : json_pack("{s:O}", "answer", value);
    json_object_setn_new(answers, key, length, reply);
}
