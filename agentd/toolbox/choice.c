#include "agentd/toolbox/choice.h"

#include "agentd/toolhost/toolhost.h"
#include "lib/base/json_schema.h"

/* Text that ends early in C would be judged as one thing and used as another. */
static bool holds_nul(const json_t *value) {
    EACH_ITEM(value, item)
        if (holds_nul(item))
            return true;
    EACH_MEMBER(value, key, member)
        if (holds_nul(member))
            return true;
    return json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value);
}

static Error *check_arguments(const RosterEntry *entry, json_t *arguments) {
    const json_t *schema = jget(entry->tool, "parameters");
    if (entry->described)
        json_object_del(arguments, "description");
    if (holds_nul(arguments))
        return error_new(ERR_INVALID, "an argument holds a NUL character");
    Error *err = json_schema_check(schema, arguments);
    if (!err)
        return NULL;
    /* Models often write null for an argument that they mean to leave out. */
    error_free(err);
    AUTO(json_t) given = json_copy(arguments);
    EACH_MEMBER(given, key, value)
        if (json_is_null(value) && !json_array_has(jget(schema, "required"), key))
            json_object_del(arguments, key);
    return json_schema_check(schema, arguments);
}

static Error *denial(const char *name, Verdict verdict) {
    if (verdict.uncertain)
        return error_remedy(
            error_new(ERR_FORBIDDEN,
                      "%s was denied: what this command runs cannot be told from its text, so it "
                      "may break the deny rule \"%s\"",
                      name, verdict.rule),
            "spell out each program and its arguments");
    return error_new(ERR_FORBIDDEN, "%s was denied by the permission rule \"%s\"", name, verdict.rule);
}

static bool needs_approval(const RosterEntry *entry, VerdictKind verdict, bool yolo) {
    if ((jstr_is(entry->tool, "effect", "delegates") && !jget(entry->tool, "asks")) ||
        verdict == VERDICT_ALLOW)
        return false;
    if (verdict == VERDICT_ASK)
        return true;
    if (yolo || jbool(entry->toolset->config, "unasked"))
        return false;
    return jget(entry->tool, "asks") ? jbool(entry->tool, "asks") : !jstr_is(entry->tool, "effect", "reads");
}

void tool_choice_clear(ToolChoice *choice) {
    json_decref(choice->tool);
    json_decref(choice->arguments);
    *choice = (ToolChoice){0};
}

Error *choice_make(const RosterEntry *entry, const json_t *arguments, const json_t *permissions, bool yolo,
                   const char *workdir, ToolChoice *out) {
    AUTO(json_t) checked = json_is_object(arguments) ? json_copy((json_t *)arguments) : json_object();
    Error *err = check_arguments(entry, checked);
    if (err)
        return error_wrap(err, "invalid arguments for %s", entry->name);
    Verdict verdict = permissions_judge(permissions, &entry->subject, checked, toolhost_workspace(), workdir);
    if (verdict.kind == VERDICT_DENY)
        return denial(entry->name, verdict);
    *out = (ToolChoice){entry->toolset, json_incref(entry->tool), MOVE(checked),
                        needs_approval(entry, verdict.kind, yolo)};
    return NULL;
}
