#include "agentd/toolbox/choice.h"

#include "agentd/toolbox/glob.h"
#include "agentd/toolbox/known_arguments.h"
#include "agentd/toolhost/toolhost.h"
#include "lib/base/json_schema.h"
#include "lib/spec/secret_files.h"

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
    Error *err = arguments_check_known(entry->toolset, entry->tool, arguments);
    if (err)
        return err;
    err = json_schema_check(schema, arguments);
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

/* A script gets these, so rules, hooks and people must see them. */
static void add_defaults(const RosterEntry *entry, json_t *arguments) {
    if (!jstr_is(entry->toolset->config, "type", "script"))
        return;
    EACH_MEMBER(entry->subject.properties, name, schema)
        if (!jget(arguments, name))
            jset(arguments, name, json_incref(jget(schema, "default")));
}

static bool needs_approval(const RosterEntry *entry, VerdictKind verdict, bool yolo) {
    if (verdict != VERDICT_NONE)
        return verdict == VERDICT_ASK;
    if (yolo || jbool(entry->toolset->config, "unasked"))
        return false;
    if (jget(entry->tool, "asks"))
        return jbool(entry->tool, "asks");
    return !jstr_is(entry->tool, "effect", "reads") && !jstr_is(entry->tool, "effect", "delegates");
}

/* Only a rule that names the path allows a file that usually holds secrets. */
static bool shows_secrets(const ToolChoice *choice, PathBase base) {
    AUTO(json_t) paths = jbool(choice->tool, "blind") ? NULL : permissions_paths_in(choice->arguments);
    EACH_ITEM(paths, item) {
        const char *path = json_string_value(item);
        AUTO(char) plain = glob_plain_path(path, base);
        if (path_holds_secrets(plain) &&
            !permissions_allow_by_name(choice->path_rules, path, base.workspace, base.folder))
            return true;
    }
    return false;
}

void tool_choice_clear(ToolChoice *choice) {
    json_decref(choice->tool);
    json_decref(choice->arguments);
    json_decref(choice->names);
    json_decref(choice->path_rules);
    *choice = (ToolChoice){0};
}

Error *choice_make(const RosterEntry *entry, const ToolRequest *request, ToolChoice *out) {
    const Subject *subject = &entry->subject;
    PathBase base = {toolhost_workspace(), request->workdir};
    AUTO(json_t) checked =
        json_is_object(request->arguments) ? json_copy((json_t *)request->arguments) : json_object();
    Error *err = check_arguments(entry, checked);
    if (err)
        return error_wrap(err, "invalid arguments for %s", entry->name);
    add_defaults(entry, checked);
    Verdict verdict = permissions_judge(request->permissions, subject, checked, base.workspace, base.folder);
    if (verdict.kind == VERDICT_DENY)
        return denial(entry->name, verdict);
    *out = (ToolChoice){.toolset = entry->toolset,
                        .tool = json_incref(entry->tool),
                        .arguments = MOVE(checked),
                        .names = json_pack("{s:s, s:s*, s:s*}", "tool", entry->name, "alias", entry->alias,
                                           "stand_in", entry->stand_in)};
    if (subject->files) {
        out->path_rules = permissions_path_rules(request->permissions, subject, out->arguments,
                                                 base.workspace, base.folder);
        out->asks_again = !request->yolo && shows_secrets(out, base);
    }
    out->asks = out->asks_again || needs_approval(entry, verdict.kind, request->yolo);
    return NULL;
}
