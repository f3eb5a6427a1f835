#include "agentd/toolbox/subject.h"

#include "agentd/toolbox/glob.h"

typedef struct {
    NameKind kind;
    char *text;
    size_t server_length;
} Name;

#define EACH_NAME(subject, name)                                                                             \
    for (const Name *name = (const Name *)(subject)->names.data;                                             \
         name && (const char *)name < (subject)->names.data + (subject)->names.length; name++)

void subject_add_name(Subject *subject, NameKind kind, const char *name, size_t server_length) {
    buf_add(&subject->names, &(Name){kind, xstrdup(name), MIN(server_length, strlen(name))}, sizeof(Name));
}

void subject_clear(Subject *subject) {
    EACH_NAME(subject, name)
    free(name->text);
    buf_clear(&subject->names);
}

/* "*search*" must not grant every tool of a server named code_search, though "code_search_*" does. */
static bool fits_by_server_alone(const Name *name, const char *glob) {
    if (!name->server_length || strncasecmp(glob, name->text, name->server_length) == 0)
        return false;
    AUTO(char) masked = xformat("#%s", name->text + name->server_length);
    return !glob_matches(glob, masked, true);
}

static bool name_fits(const Subject *subject, const Name *name, const char *glob, bool grants) {
    bool spelled_out = strcasecmp(glob, name->text) == 0;
    if (name->kind == NAME_TOOLSET)
        return spelled_out;
    if (!glob_matches(glob, name->text, grants))
        return false;
    if (!grants)
        return name->kind != NAME_LOOSE || !jget(subject->taken, glob);
    if (name->kind == NAME_ALIAS)
        return spelled_out || strncasecmp(glob, "mcp:", strlen("mcp:")) == 0;
    return name->kind == NAME_OWN && !fits_by_server_alone(name, glob);
}

bool subject_is_named(const Subject *subject, const char *glob, bool grants) {
    EACH_NAME(subject, name)
    if (name_fits(subject, name, glob, grants))
        return true;
    return false;
}

bool subject_is_named_itself(const Subject *subject, const char *glob, bool grants) {
    EACH_NAME(subject, name)
    if (name->kind == NAME_OWN && name_fits(subject, name, glob, grants))
        return true;
    return false;
}

bool subject_handles_files_like(const Subject *subject, const char *glob) {
    static const char *const usual[][2] = {
        [FILES_READ] = {"read_file", "read_multiple_files"}, [FILES_WRITTEN] = {"write_file", "edit_file"}};
    return usual[subject->files][0] && (glob_matches(glob, usual[subject->files][0], false) ||
                                        glob_matches(glob, usual[subject->files][1], false));
}
