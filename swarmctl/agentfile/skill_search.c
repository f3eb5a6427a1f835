#include "swarmctl/agentfile/skill_search.h"

#include <glob.h>

#include "lib/base/file.h"
#include "swarmctl/agentfile/grants/grants.h"
#include "swarmctl/agentfile/yaml/source.h"

enum { DESCRIPTION_BYTES = 1024, MAX_NESTING = 4 };

void skill_add_description(Buf *out, const char *text) {
    const char *end = text_after(text, "---\n") ? strstr(text + 3, "\n---") : NULL;
    const char *start = end ? text_after(strstr(text, "\ndescription:"), "\ndescription:") : NULL;
    if (!start || start > end)
        return;
    start += strspn(start, " >|-");
    for (end = strchr(start, '\n'); end[1] == ' ';) /* it may go on over indented lines */
        end = strchrnul(end + 1, '\n');
    AUTO(char) words = xstrndup(start, (size_t)(end - start));
    AUTO_BUF line = {0};
    for (char *rest = words, *word; (word = strtok_r(rest, " \t\n", &rest));)
        buf_printf(&line, "%s%s", line.length ? " " : "", word);
    text_add_excerpt(out, buf_text(&line), DESCRIPTION_BYTES);
}

typedef struct {
    Loader *loader;
    const json_t *written;
    json_t *folders, *descriptions; /* by name; a later one replaces an earlier */
} Search;

/* `project` is the folder that it must not lead out of, as tools may write there; or NULL. */
static void add_skill(const Search *search, const char *manual, const char *project) {
    AUTO(char) folder = path_parent(manual);
    AUTO(char) real = realpath(folder, NULL);
    AUTO(char) real_manual = realpath(manual, NULL);
    AUTO(char) own_manual = real ? path_join(real, "SKILL.md") : NULL;
    AUTO_BUF text = {0};
    AUTO_BUF description = {0};
    AUTO(Error) err = !text_is(real_manual, own_manual) || (project && !path_is_within(real, project))
                          ? error_new(ERR_INVALID, "%s is a link to somewhere else", manual)
                          : source_read(real_manual, 4 * MIB, &text);
    if (err) {
        report_value(search->loader, PROBLEM_WARNING, search->written, "a skill is left out: %s",
                     err->message);
        return;
    }
    skill_add_description(&description, buf_text(&text));
    jset(search->folders, basename(folder), json_text(real));
    jset(search->descriptions, basename(folder), json_text(buf_text(&description)));
}

static void search_in(const Search *search, const char *base, const char *place, int nesting,
                      const char *project) {
    AUTO_BUF pattern = {0};
    for (const char *at = base; *at; at++)
        buf_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    buf_printf(&pattern, "/%s", place);
    AUTO(char) folder = path_join(base, place);
    while (nesting--) {
        buf_puts(&pattern, "/*");
        AUTO(char) manuals = xformat("%s/SKILL.md", pattern.data);
        glob_t found = {0};
        glob(manuals, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_skill(search, found.gl_pathv[i], project);
        if (found.gl_pathc)
            grants_add_path(search->loader, folder, ACCESS_READ);
        globfree(&found);
    }
}

/* The folder of the git repository that holds `start`, or NULL. The caller frees it. */
static char *repository_of(const char *start) {
    AUTO(char) git = path_join(start, ".git");
    AUTO(char) parent = path_resolve(start, "..");
    return access(git, F_OK) == 0 ? xstrdup(start) : text_is(parent, start) ? NULL : repository_of(parent);
}

static void search_downward_to(const Search *search, const char *folder, const char *top) {
    AUTO(char) parent = path_resolve(folder, "..");
    if (!text_is(folder, top))
        search_downward_to(search, parent, top);
    search_in(search, folder, ".agents/skills", 1, top);
}

static void search_locally(const Search *search) {
    AUTO(char) home = path_resolve("/", "~");
    AUTO(char) workdir = realpath(search->loader->workdir, NULL);
    search_in(search, home, ".codex/skills", MAX_NESTING, NULL);
    search_in(search, home, ".claude/skills", 1, NULL);
    search_in(search, home, ".agents/skills", MAX_NESTING, NULL);
    if (!workdir)
        return;
    AUTO(char) top = repository_of(workdir) ?: xstrdup(workdir);
    search_in(search, workdir, ".claude/skills", 1, top);
    search_downward_to(search, workdir, top);
}

bool skill_source_is_searched(const char *source) {
    return text_is(source, "local") || text_after(source, "http://") || text_after(source, "https://");
}

void skills_search(Loader *loader, const json_t *written, json_t *built) {
    AUTO(json_t) urls = json_array();
    AUTO(json_t) folders = json_object();
    AUTO(json_t) descriptions = json_object();
    bool local = json_is_true(written);
    EACH_ITEM(written, entry) {
        const char *source = json_string_value(entry) ?: jstr(entry, "source");
        if (text_is(source, "local"))
            local = true;
        else if (skill_source_is_searched(source))
            json_array_append(urls, json_is_string(entry) ? entry : jget(entry, "source"));
    }
    if (local)
        search_locally(&(Search){loader, written, folders, descriptions});
    EACH_MEMBER(jget(built, "skills"), name, listed)
        json_object_del(descriptions, name); /* it is in the prompt already */
    if (json_object_size(descriptions))
        json_object_set(built, "found_skills", folders);
    if (json_object_size(descriptions) || json_array_size(urls))
        json_array_append_new(jget(jget(built, "settings"), "toolsets"),
                              json_pack("{ss sO sO}", "type", "skills", "local", descriptions, "urls", urls));
}
