#include "agentd/toolbox/rule_target.h"

#include "agentd/toolbox/glob.h"

void rule_target_add_name(RuleTarget *target, NameKind kind, const char *name, size_t server_length) {
    *LIST_ADD(target->names) = (RuleName){kind, xstrdup(name), MIN(server_length, strlen(name))};
}

void rule_target_clear(RuleTarget *target) {
    EACH_OF(target->names, name)
        free(name->text);
    free(MOVE(target->names.items));
    target->names.count = 0;
}

/* "*search*" must not grant every tool of a server named code_search, though "code_search_*" does. */
static bool fits_by_server_alone(const RuleName *name, const char *glob) {
    if (!name->server_length || strncasecmp(glob, name->text, name->server_length) == 0)
        return false;
    AUTO(char) masked = xformat("#%s", name->text + name->server_length);
    return !glob_matches(glob, masked, true);
}

static bool name_fits(const RuleTarget *target, const RuleName *name, const char *glob, bool grants) {
    bool spelled_out = strcasecmp(glob, name->text) == 0;
    if (name->kind == NAME_TOOLSET)
        return spelled_out;
    if (!glob_matches(glob, name->text, grants))
        return false;
    if (!grants)
        return name->kind != NAME_BARE || !jget(target->taken, glob);
    if (name->kind == NAME_ALIAS)
        return spelled_out || strncasecmp(glob, "mcp:", strlen("mcp:")) == 0;
    return name->kind == NAME_OWN && !fits_by_server_alone(name, glob);
}

bool rule_target_is_named(const RuleTarget *target, const char *glob, bool grants) {
    EACH_OF(target->names, name)
        if (name_fits(target, name, glob, grants))
            return true;
    return false;
}

bool rule_target_is_named_itself(const RuleTarget *target, const char *glob, bool grants) {
    EACH_OF(target->names, name)
        if (name->kind == NAME_OWN && name_fits(target, name, glob, grants))
            return true;
    return false;
}

bool rule_target_handles_files_like(const RuleTarget *target, const char *glob) {
    static const char *const usual[][2] = {
        [FILES_READ] = {"read_file", "read_multiple_files"}, [FILES_WRITTEN] = {"write_file", "edit_file"}};
    return usual[target->files][0] && (glob_matches(glob, usual[target->files][0], false) ||
                                       glob_matches(glob, usual[target->files][1], false));
}
