#include "agentd/toolbox/permissions.h"

#include <fnmatch.h>

#include "agentd/toolbox/command.h"
#include "lib/base/file.h"

typedef enum { VALUE_TEXT, VALUE_COMMAND, VALUE_PATH } ValueKind;

/* Arguments that mean the same, in the two dialects or in two tools of one toolset. */
typedef struct {
    ValueKind kind;
    const char *names[3];
} Synonyms;

static const Synonyms synonyms[] = {
    {VALUE_COMMAND, {"cmd", "command"}},  {VALUE_PATH, {"path", "paths", "file"}},
    {VALUE_PATH, {"cwd", "working_dir"}}, {VALUE_TEXT, {"url", "urls"}},
    {VALUE_TEXT, {"memory", "content"}},  {VALUE_TEXT, {"message", "question"}},
};

typedef struct {
    const Subject *subject;
    const json_t *arguments;
    const char *workspace, *folder;
    bool grants;      /* an allow rule must cover all that the call does; the others, any of it */
    const char *part; /* while granting: the one command of a chain that is being judged */
    Commands commands;
    bool uncertain;
} Trial;

static size_t literal_length(const char *glob) {
    return strcspn(glob, "*?[\\");
}

static bool glob_matches(const Trial *trial, const char *glob, const char *text) {
    size_t literal = strcspn(glob, "*?[");
    if (text_is(glob + literal, "*"))
        return strncasecmp(glob, text, literal) == 0;
    return strcasecmp(glob, text) == 0 ||
           fnmatch(glob, text, FNM_CASEFOLD | (trial->grants ? FNM_PATHNAME : 0)) == 0;
}

static bool any_matches(const Trial *trial, const char *glob, const json_t *texts) {
    EACH_ITEM(texts, text)
        if (glob_matches(trial, glob, json_string_value(text)))
            return true;
    return false;
}

static bool name_matches(const Trial *trial, const char *glob) {
    const Subject *subject = trial->subject;
    EACH_ITEM(subject->toolsets, toolset)
        if (strcasecmp(glob, json_string_value(toolset)) == 0)
            return true;
    return any_matches(trial, glob, subject->names) ||
           (!trial->grants && !jget(subject->taken, glob) && any_matches(trial, glob, subject->loose_names));
}

static Synonyms synonyms_of(const char *name) {
    for (size_t i = 0; i < COUNT(synonyms); i++)
        for (size_t j = 0; j < COUNT(synonyms[i].names) && synonyms[i].names[j]; j++)
            if (strcasecmp(synonyms[i].names[j], name) == 0)
                return synonyms[i];
    return (Synonyms){VALUE_TEXT, {name}};
}

static bool is_synonym(const Synonyms *wanted, const char *key) {
    for (size_t i = 0; i < COUNT(wanted->names) && wanted->names[i]; i++)
        if (strcasecmp(wanted->names[i], key) == 0)
            return true;
    return false;
}

static void add_values(json_t *texts, const json_t *value) {
    EACH_ITEM(value, item)
        add_values(texts, item);
    AUTO(char) text = json_is_string(value) || json_is_array(value) ? NULL : json_compact(value);
    if (!json_is_array(value))
        json_array_append_new(texts, text ? json_string(text) : json_share(value));
}

/* The argument's values as text, also from lists of objects such as `transfers`. One that the tool does not
 * declare earns no grant, as the tool may ignore it. */
static json_t *values_of(const Trial *trial, const Synonyms *wanted) {
    json_t *texts = json_array();
    const json_t *declared = trial->subject->properties;
    EACH_MEMBER(trial->arguments, key, value) {
        if (trial->grants && !json_object_get(declared, key))
            continue;
        if (is_synonym(wanted, key))
            add_values(texts, value);
        else if (!trial->grants)
            EACH_ITEM(value, item)
                EACH_MEMBER(item, inner_key, inner)
                    if (is_synonym(wanted, inner_key))
                        add_values(texts, inner);
    }
    return texts;
}

/* Absolute, without "." and "..", and ending in a slash. */
static void add_plain_path(Buf *plain, const char *base, const char *path) {
    AUTO(char) whole = path_join(base, path);
    buf_puts(plain, "/");
    for (char *rest = whole, *part; (part = strsep(&rest, "/"));)
        if (text_is(part, "..") && plain->length > 1)
            buf_resize(plain,
                       (size_t)((char *)memrchr(plain->data, '/', plain->length - 1) - plain->data) + 1);
        else if (*part && !text_is(part, ".") && !text_is(part, ".."))
            buf_printf(plain, "%s/", part);
}

/* A path matches however it is spelled: absolute or relative, with or without a final slash. */
static bool path_matches_from(const Trial *trial, const char *start, const char *glob, const char *path) {
    AUTO_BUF plain = {0};
    AUTO_BUF base = {0};
    add_plain_path(&base, "/", start);
    add_plain_path(&plain, trial->folder ?: base.data, path);
    const char *relative = text_after(plain.data, base.data);
    AUTO(json_t) forms = json_pack("[s, s#]", plain.data, plain.data, (int)MAX(plain.length - 1, 1));
    if (relative) {
        json_array_append_new(forms, json_string(*relative ? relative : "./"));
        json_array_append_new(forms,
                              *relative ? json_stringn(relative, strlen(relative) - 1) : json_string("."));
    }
    if (!trial->grants)
        json_array_append_new(forms, json_string(path));
    const char *bare = text_after(glob, "./");
    if (bare && !relative)
        return !trial->grants && glob_matches(trial, glob, path);
    return any_matches(trial, bare && *bare ? bare : glob, forms);
}

static bool path_matches(const Trial *trial, const char *glob, const char *path) {
    return path_matches_from(trial, trial->workspace ?: "/workspace", glob, path) ||
           (trial->folder && path_matches_from(trial, trial->folder, glob, path));
}

static bool command_is_caught(Trial *trial, const char *glob, const char *line) {
    if (glob_matches(trial, glob, line) || any_matches(trial, glob, trial->commands.parts))
        return true;
    EACH_ITEM(trial->commands.runs, run) {
        AUTO(char) open_ended = xformat("%s ", json_string_value(run)); /* xargs adds the arguments */
        if (glob_matches(trial, glob, json_string_value(run)) || glob_matches(trial, glob, open_ended))
            return true;
    }
    EACH_ITEM(trial->commands.openings, opening) {
        size_t length = json_string_length(opening);
        if (length <= literal_length(glob) && strncasecmp(glob, json_string_value(opening), length) == 0)
            return trial->uncertain = true;
    }
    return false;
}

/* "lsx=1 rm y" starts with "ls", but runs rm. */
static bool part_is_covered(const Trial *trial, const char *glob) {
    bool assigns = memchr(trial->part, '=', strcspn(trial->part, " \t"));
    return (!assigns || memchr(glob, '=', literal_length(glob))) && glob_matches(trial, glob, trial->part);
}

static bool value_matches(Trial *trial, ValueKind kind, const char *glob, const char *value) {
    if (kind == VALUE_PATH)
        return path_matches(trial, glob, value);
    if (kind == VALUE_TEXT)
        return glob_matches(trial, glob, value);
    if (!trial->grants)
        return command_is_caught(trial, glob, value);
    if (trial->part)
        return part_is_covered(trial, glob);
    return text_is(glob, "*") || (!strpbrk(glob, "*?[") && strcasecmp(glob, value) == 0);
}

static bool condition_holds(Trial *trial, const char *name, const char *glob) {
    Synonyms wanted = synonyms_of(name);
    AUTO(json_t) values = values_of(trial, &wanted);
    EACH_ITEM(values, value)
        if (value_matches(trial, wanted.kind, glob, json_string_value(value)) != trial->grants)
            return !trial->grants;
    return trial->grants && json_array_size(values);
}

/* The colon before the next condition. Any other belongs to the value, as in a URL. */
static char *next_condition(const Trial *trial, char *value) {
    for (char *colon = value; (colon = strchr(colon, ':')); colon++) {
        size_t length = strcspn(colon + 1, ":=");
        AUTO(char) name = xstrndup(colon + 1, length);
        Synonyms wanted = synonyms_of(name);
        EACH_MEMBER(trial->subject->properties, key, property)
            if (colon[length + 1] == '=' && is_synonym(&wanted, key))
                return colon;
    }
    return NULL;
}

static char *trim(char *text) {
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ')
        text[--length] = '\0';
    return text + strspn(text, " ");
}

static bool rule_matches(Trial *trial, const char *rule) {
    AUTO(char) name = xstrdup(rule);
    char *colon = memrchr(name, ':', strchr(name, '=') ? strcspn(name, "=") : 0);
    if (colon)
        *colon = '\0';
    bool matches = name_matches(trial, trim(name));
    trial->uncertain = false;
    while (matches && colon) {
        char *glob = colon + 1, *argument = strsep(&glob, "=");
        if ((colon = next_condition(trial, glob)))
            *colon = '\0';
        matches = condition_holds(trial, trim(argument), glob);
    }
    return matches;
}

static const char *first_match(Trial *trial, const json_t *rules, bool grants) {
    trial->grants = grants;
    EACH_ITEM(rules, rule)
        if (json_is_string(rule) && rule_matches(trial, json_string_value(rule)))
            return json_string_value(rule);
    return NULL;
}

static bool is_allowed(Trial *trial, const json_t *rules) {
    if (first_match(trial, rules, true))
        return true;
    bool allowed = json_array_size(trial->commands.parts) && !trial->commands.intricate;
    EACH_ITEM(trial->commands.parts, part) {
        trial->part = json_string_value(part);
        allowed = allowed && first_match(trial, rules, true);
    }
    return allowed;
}

Verdict permissions_judge(const json_t *permissions, const Subject *subject, const json_t *arguments,
                          const char *workspace, const char *folder) {
    const json_t *deny = jget(permissions, "deny"), *allow = jget(permissions, "allow"),
                 *ask = jget(permissions, "ask");
    Verdict verdict = {0};
    if (!json_array_size(deny) && !json_array_size(allow) && !json_array_size(ask))
        return verdict;
    Trial trial = {.subject = subject, .arguments = arguments, .workspace = workspace, .folder = folder};
    Synonyms command = synonyms_of("cmd");
    AUTO(json_t) lines = values_of(&trial, &command);
    EACH_ITEM(lines, line)
        commands_read(&trial.commands, json_string_value(line));
    if ((verdict.rule = first_match(&trial, deny, false)))
        verdict.kind = VERDICT_DENY;
    else if (is_allowed(&trial, allow))
        verdict.kind = VERDICT_ALLOW;
    else if ((verdict.rule = first_match(&trial, ask, false)))
        verdict.kind = VERDICT_ASK;
    verdict.uncertain = verdict.rule && trial.uncertain;
    commands_clear(&trial.commands);
    return verdict;
}
