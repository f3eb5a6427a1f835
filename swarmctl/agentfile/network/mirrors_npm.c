/* npm, whose keys for signing in cannot be variables: a shell drops names such as "//host/:_authToken". So
 * tools get a file. */
#include "lib/base/base64.h"
#include "swarmctl/agentfile/network/mirrors.h"

/* With each ${NAME} filled in. NULL if one is not set. */
static json_t *expanded(const Mirrors *mirrors, const char *text) {
    AUTO_BUF out = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        AUTO(char) name = xstrndup(start + 2, strcspn(start + 2, "?}"));
        const char *value = mirrors_variable(mirrors, name);
        if (!value && end[-1] != '?')
            return NULL;
        buf_printf(&out, "%.*s%s", (int)(start - text), text, value ?: "");
    }
    buf_puts(&out, text);
    return json_text(buf_text(&out));
}

/* From each key to the value that npm would use. The caller owns the object. */
static json_t *read_settings(Mirrors *mirrors) {
    static const char *const global_files[] = {"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"};
    static const char *const variables[][2] = {{"NPM_CONFIG_REGISTRY", "registry"},
                                               {"npm_config_registry", "registry"},
                                               {"NPM_CONFIG_CAFILE", "cafile"},
                                               {"npm_config_cafile", "cafile"}};
    AUTO_SETTINGS lines = {0};
    for (size_t i = 0; i < COUNT(global_files); i++)
        mirrors_read_settings(mirrors, NULL, global_files[i], &lines);
    mirrors_read_settings(mirrors, NULL, mirrors_variable(mirrors, "NPM_CONFIG_GLOBALCONFIG"), &lines);
    mirrors_read_settings(mirrors, NULL, mirrors_variable(mirrors, "NPM_CONFIG_USERCONFIG") ?: "~/.npmrc",
                          &lines);
    json_t *settings = json_object();
    EACH_OF(lines, line)
        if (words_have("ca ca[]", line->key))
            mirrors_add_authorities(mirrors, line->value);
        else if (!*line->section)
            jset(settings, line->key, expanded(mirrors, line->value));
    for (size_t i = 0; i < COUNT(variables); i++)
        jset(settings, variables[i][1], json_text(mirrors_variable(mirrors, variables[i][0])));
    for (char **entry = environ; entry && *entry; entry++) {
        AUTO(char) key = xstrndup(*entry, strcspn(*entry, "="));
        if (!strncasecmp(key, "npm_config_", strlen("npm_config_")) && strchr(key, ':'))
            jset(settings, key + strlen("npm_config_"), json_text(getenv(key)));
    }
    return settings;
}

/* The value as tools get it, or NULL. The caller frees it. */
static char *hide(Mirrors *mirrors, const char *registry, const char *field, const char *value) {
    if (words_have("username email always-auth", field))
        return xstrdup(value);
    if (text_is(field, "_authToken"))
        return xstrdup(mirrors_add_secret(mirrors, registry, value));
    AUTO_BUF login = {0};
    if (!words_have("_password _auth", field) || !base64_add_decoded(&login, value))
        return NULL;
    size_t user_length = text_is(field, "_auth") ? MIN(strcspn(buf_text(&login), ":") + 1, login.length) : 0;
    const char *placeholder = mirrors_add_secret(mirrors, registry, buf_text(&login) + user_length);
    if (!placeholder)
        return NULL;
    Buf encoded = {0};
    buf_resize(&login, user_length);
    buf_puts(&login, placeholder);
    base64_add_encoded(&encoded, login.data, login.length);
    return buf_take(&encoded);
}

static void add_line(Buf *file, const char *key, const char *value) {
    if (value && !strchr(value, '\n'))
        buf_printf(file, "%s=%s\n", key, value);
}

/* Its keys start with "//HOST[:PORT]/". An older form, for the default registry, has the field alone. */
static void add_logins(Mirrors *mirrors, const json_t *settings, const char *registry, bool is_default,
                       Buf *file) {
    const char *authority = strstr(registry, "//") + 2;
    const char *at = memrchr(authority, '@', strcspn(authority, "/")), *host = at ? at + 1 : authority;
    AUTO(char) prefix = xformat("//%.*s/", (int)strcspn(host, "/"), host);
    EACH_MEMBER(settings, key, value) {
        bool is_scoped = text_after(key, prefix) && strrchr(key, ':');
        if (!is_scoped && (!is_default || strchr(key, ':')))
            continue;
        const char *field = is_scoped ? strrchr(key, ':') + 1 : key;
        AUTO(char) whole_key = is_scoped ? xstrdup(key) : xformat("%s:%s", prefix, key);
        AUTO(char) hidden = hide(mirrors, registry, field, json_string_value(value));
        add_line(file, whole_key, hidden);
    }
}

void mirrors_add_npm(Mirrors *mirrors) {
    AUTO(json_t) settings = read_settings(mirrors);
    AUTO_BUF file = {0};
    EACH_MEMBER(settings, key, value) {
        bool is_default = text_is(key, "registry");
        if (!is_default && (*key != '@' || !text_ends_with(key, ":registry")))
            continue;
        AUTO(char) registry = mirrors_add_url(mirrors, json_string_value(value), NULL, NULL);
        add_line(&file, key, registry);
        if (registry)
            add_logins(mirrors, settings, registry, is_default, &file);
    }
    mirrors_add_authority_file(mirrors, jstr(settings, "cafile"));
    if (!file.length)
        return;
    add_line(&file, "strict-ssl", jstr(settings, "strict-ssl"));
    network_set_text(&mirrors->found->files, "NPM_CONFIG_GLOBALCONFIG", file.data);
}
