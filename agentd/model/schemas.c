#include "agentd/model/schemas.h"

#include "agentd/model/protocol.h"

static const char *const unions[] = {"allOf", "anyOf", "oneOf"};
static const char *const schema_maps[] = {"properties", "$defs", "definitions"};

static bool allows_type(const json_t *schema, const char *type) {
    return jstr_is(schema, "type", type) || json_array_has(jget(schema, "type"), type);
}

/* OpenAI and Gemini refuse an array that does not describe its items. */
static void add_items(json_t *schema) {
    if (!json_is_object(schema))
        return;
    if (allows_type(schema, "array") && !jget(schema, "items"))
        json_object_set_new(schema, "items", json_object());
    add_items(jget(schema, "items"));
    add_items(jget(schema, "additionalProperties"));
    for (size_t i = 0; i < COUNT(unions); i++)
        EACH_ITEM(jget(schema, unions[i]), branch)
            add_items(branch);
    for (size_t i = 0; i < COUNT(schema_maps); i++)
        EACH_MEMBER(jget(schema, schema_maps[i]), name, inner)
            add_items(inner);
}

static const json_t *referred(const json_t *root, const json_t *schema) {
    const char *ref = jstr_or(schema, "$ref", "");
    const char *name = text_after(ref, "#/$defs/") ?: text_after(ref, "#/definitions/");
    return name ? jget(jget(root, "$defs") ?: jget(root, "definitions"), name) : schema;
}

static void merge_branch(json_t *root, const json_t *branch, bool keeps_required) {
    json_t *properties = member_object(root, "properties");
    EACH_MEMBER(jget(branch, "properties"), name, property) {
        json_t *known = jget(properties, name), *copy = json_deep_copy(property);
        bool differs = known && !json_equal(known, property);
        json_object_set_new(properties, name, differs ? json_pack("{s:[O, o]}", "anyOf", known, copy) : copy);
    }
    EACH_ITEM(keeps_required ? jget(branch, "required") : NULL, name) {
        if (!jget(root, "required"))
            json_object_set_new(root, "required", json_array());
        if (!json_array_has(jget(root, "required"), json_string_value(name)))
            json_array_append(jget(root, "required"), name);
    }
}

static json_t *portable_root(const json_t *schema) {
    json_t *root = json_is_object(schema) ? json_deep_copy(schema) : json_object();
    json_object_set_new(root, "type", json_string("object"));
    member_object(root, "properties");
    if (jget(schema, "$ref"))
        merge_branch(root, referred(schema, schema), true);
    for (size_t i = 0; i < COUNT(unions); i++) {
        EACH_ITEM(jget(schema, unions[i]), branch)
            merge_branch(root, referred(schema, branch), i == 0);
        json_object_del(root, unions[i]);
    }
    static const char *const refused[] = {"$schema", "$ref", "not", "enum", "const"};
    for (size_t i = 0; i < COUNT(refused); i++)
        json_object_del(root, refused[i]);
    add_items(root);
    return root;
}

ToolOffers *schemas_portable_tools(const ToolOffers *tools) {
    if (!tools)
        return NULL;
    ToolOffers *portable = tool_offers_new();
    EACH_OF(*tools, tool) {
        AUTO(json_t) parameters = portable_root(tool->parameters);
        const char *description = text_is_blank(tool->description) ? tool->name : tool->description;
        tool_offers_add(portable, tool->name, description, parameters);
    }
    return portable;
}

static bool close_object(json_t *closed, const json_t *schema, bool all_required) {
    const json_t *others = jget(schema, "additionalProperties"), *properties = jget(schema, "properties");
    if (others ? !json_is_false(others) : !json_object_size(properties) || jget(schema, "patternProperties"))
        return false;
    json_object_set_new(closed, "additionalProperties", json_false());
    set_shared(closed, "required", jget(schema, "required"));
    json_t *inner = member_object(closed, "properties");
    EACH_MEMBER(properties, name, property)
        if ((all_required && !json_array_has(jget(schema, "required"), name)) ||
            json_object_set_new(inner, name, schema_closed(property, all_required)))
            return false;
    return true;
}

json_t *schema_closed(const json_t *schema, bool all_required) {
    static const char *const kept[] = {"type", "description", "enum", "const"};
    if (!jget(schema, "type") && !jget(schema, "enum") && !jget(schema, "const"))
        return NULL;
    AUTO(json_t) closed = json_object();
    for (size_t i = 0; i < COUNT(kept); i++)
        set_shared(closed, kept[i], jget(schema, kept[i]));
    for (size_t i = 0; i < COUNT(unions); i++)
        if (jget(schema, unions[i]))
            return NULL;
    if (allows_type(schema, "object") && !close_object(closed, schema, all_required))
        return NULL;
    if (allows_type(schema, "array") &&
        json_object_set_new(closed, "items", schema_closed(jget(schema, "items"), all_required)))
        return NULL;
    return MOVE(closed);
}

json_t *schema_openai_format(const OutputSettings *output) {
    json_t *closed = output->strict ? schema_closed(output->schema, true) : NULL;
    return json_pack("{s:s, s:s*, s:o, s:b}", "name", output->name ?: "output", "description",
                     output->description, "schema", closed ?: json_share(output->schema), "strict",
                     closed != NULL);
}
