#include "agentd/toolbox/known_arguments.h"

/* `within` is the path to the object, such as "edits[0].". An object with no stated members takes any. */
static Error *check_names(const json_t *schema, const json_t *object, const char *within) {
    const json_t *properties = jget(schema, "properties");
    EACH_MEMBER(properties ? object : NULL, name, value) {
        if (json_object_get(properties, name) || json_is_null(value))
            continue;
        AUTO(char) known = text_list(properties);
        return error_new(ERR_INVALID, "unknown argument \"%s%.100s\"; %s%s", within, name,
                         *known ? "the known ones are " : "this tool takes none", known);
    }
    return NULL;
}

static Error *check_lists(const json_t *schema, const json_t *arguments) {
    Error *err = NULL;
    EACH_MEMBER(jget(schema, "properties"), name, declared) {
        const json_t *items = jget(declared, "items");
        EACH_ITEM(jget(items, "properties") ? jget(arguments, name) : NULL, item) {
            AUTO(char) within = xformat("%s[%zu].", name, item_index);
            err = err ?: check_names(items, item, within);
        }
    }
    return err;
}

Error *arguments_check_known(const Toolset *toolset, const Tool *tool, const json_t *arguments) {
    const char *type = toolset->type->name;
    if (text_is(type, "mcp"))
        return NULL;
    const json_t *schema = tool->parameters;
    bool passes_values_on = words_have("api openapi script", type);
    Error *err = check_names(schema, arguments, "");
    return err || passes_values_on ? err : check_lists(schema, arguments);
}
