/* pip and uv. Both get their settings as variables. */
#include <ctype.h>

#include "swarmctl/agentfile/network/mirrors.h"

/* "index-url" gives PIP_INDEX_URL. The caller frees it. */
static char *variable_name(const char *prefix, const char *key, const char *suffix) {
    char *name = xformat("%s%s%s", prefix, key, suffix);
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
    return name;
}

static const char *pip_setting(const Mirrors *mirrors, const SettingList *settings, const char *key) {
    AUTO(char) variable = variable_name("PIP_", key, "");
    return mirrors_variable(mirrors, variable) ?: setting_list_get(settings, "install", key)
                                               ?: setting_list_get(settings, "global", key);
}

static void add_pip(Mirrors *mirrors) {
    AUTO_SETTINGS settings = {0};
    const char *named = mirrors_variable(mirrors, "PIP_CONFIG_FILE");
    if (!text_is(named, "/dev/null")) { /* which turns all files off */
        mirrors_read_settings(mirrors, NULL, "/etc/xdg/pip/pip.conf", &settings);
        mirrors_read_settings(mirrors, NULL, "/etc/pip.conf", &settings);
        mirrors_read_settings(mirrors, NULL, "~/.pip/pip.conf", &settings);
        mirrors_read_settings(mirrors, mirrors->config_home, "pip/pip.conf", &settings);
        mirrors_read_settings(mirrors, NULL, named, &settings);
    }
    EACH_OF(settings, setting)
        for (char *at = setting->key; *at; at++)
            *at = *at == '_' ? '-' : (char)tolower((unsigned char)*at);
    mirrors_set_urls(mirrors, "PIP_INDEX_URL", pip_setting(mirrors, &settings, "index-url"));
    mirrors_set_urls(mirrors, "PIP_EXTRA_INDEX_URL", pip_setting(mirrors, &settings, "extra-index-url"));
    mirrors_set_urls(mirrors, "PIP_FIND_LINKS", pip_setting(mirrors, &settings, "find-links"));
    mirrors_set(mirrors, "PIP_TRUSTED_HOST", pip_setting(mirrors, &settings, "trusted-host"));
    mirrors_add_authority_file(mirrors, pip_setting(mirrors, &settings, "cert"));
}

static const char *uv_setting(const Mirrors *mirrors, const SettingList *settings, const char *key) {
    AUTO(char) variable = variable_name("UV_", key, "");
    return mirrors_variable(mirrors, variable) ?: setting_list_get(settings, "", key)
                                               ?: setting_list_get(settings, "pip", key);
}

/* `name` may be NULL. A named index takes its login from variables. */
static void add_index(Mirrors *mirrors, const char *name, const char *url, Buf *list) {
    AUTO(char) user = variable_name("UV_INDEX_", name ?: "", "_USERNAME");
    AUTO(char) password = variable_name("UV_INDEX_", name ?: "", "_PASSWORD");
    AUTO(char) given =
        mirrors_add_url(mirrors, url, mirrors_variable(mirrors, user), mirrors_variable(mirrors, password));
    if (given)
        buf_printf(list, "%s%s%s%s", list->length ? " " : "", name ?: "", name ? "=" : "", given);
}

/* Each of the `words` is URL or NAME=URL. */
static void add_indexes(Mirrors *mirrors, const char *words, Buf *list) {
    AUTO(char) copy = xstrdup(words);
    for (char *rest = copy, *url; (url = strsep(&rest, " \t\n"));) {
        const char *name = strcspn(url, "=") < strcspn(url, ":") ? strsep(&url, "=") : NULL;
        add_index(mirrors, name, url, list);
    }
}

static const char *table_get(const SettingList *settings, size_t table, const char *key) {
    for (size_t i = table; i < settings->count && settings->items[i].table == table; i++)
        if (text_is(settings->items[i].key, key))
            return settings->items[i].value;
    return NULL;
}

static void add_index_tables(Mirrors *mirrors, const SettingList *settings, Buf *usual, Buf *others) {
    EACH_OF(*settings, url) {
        if (!text_is(url->section, "index") || !text_is(url->key, "url") ||
            text_is(table_get(settings, url->table, "explicit"), "true"))
            continue;
        bool is_default = text_is(table_get(settings, url->table, "default"), "true");
        if (!is_default || !usual->length)
            add_index(mirrors, table_get(settings, url->table, "name"), url->value,
                      is_default ? usual : others);
    }
}

static void add_uv(Mirrors *mirrors) {
    AUTO_SETTINGS settings = {0};
    const char *named = mirrors_variable(mirrors, "UV_CONFIG_FILE");
    mirrors_read_settings(mirrors, named ? NULL : mirrors->config_home, named ?: "uv/uv.toml", &settings);
    if (!named && !settings.count)
        mirrors_read_settings(mirrors, NULL, "/etc/uv/uv.toml", &settings);
    AUTO_BUF usual = {0};
    AUTO_BUF others = {0};
    add_indexes(mirrors,
                mirrors_variable(mirrors, "UV_DEFAULT_INDEX") ?: uv_setting(mirrors, &settings, "index-url"),
                &usual);
    add_indexes(mirrors, mirrors_variable(mirrors, "UV_INDEX"), &others);
    add_index_tables(mirrors, &settings, &usual, &others);
    add_indexes(mirrors, uv_setting(mirrors, &settings, "extra-index-url"), &others);
    mirrors_set(mirrors, "UV_DEFAULT_INDEX", usual.data);
    mirrors_set(mirrors, "UV_INDEX", others.data);
    mirrors_set(mirrors, "UV_INDEX_STRATEGY", uv_setting(mirrors, &settings, "index-strategy"));
    mirrors_set(mirrors, "UV_INSECURE_HOST",
                mirrors_variable(mirrors, "UV_INSECURE_HOST")
                    ?: setting_list_get(&settings, "", "allow-insecure-host"));
}

static const char *given(const Mirrors *mirrors, const char *variable) {
    const NamedText *found = MAP_FIND(mirrors->found->variables, variable);
    return found ? found->text : NULL;
}

/* The catalogue starts servers with uv, which the user may never have set up; and a model may choose pip. */
static void share_between_them(Mirrors *mirrors) {
    const char *uvs = given(mirrors, "UV_DEFAULT_INDEX");
    if (uvs && !given(mirrors, "PIP_INDEX_URL"))
        mirrors_set(mirrors, "PIP_INDEX_URL",
                    strcspn(uvs, "=") < strcspn(uvs, ":") ? strchr(uvs, '=') + 1 : uvs);
    if (uvs || given(mirrors, "UV_INDEX"))
        return;
    mirrors_set(mirrors, "UV_DEFAULT_INDEX", given(mirrors, "PIP_INDEX_URL"));
    mirrors_set(mirrors, "UV_INDEX", given(mirrors, "PIP_EXTRA_INDEX_URL"));
    if (!given(mirrors, "UV_INSECURE_HOST"))
        mirrors_set(mirrors, "UV_INSECURE_HOST", given(mirrors, "PIP_TRUSTED_HOST"));
}

void mirrors_add_python(Mirrors *mirrors) {
    add_pip(mirrors);
    add_uv(mirrors);
    share_between_them(mirrors);
}
