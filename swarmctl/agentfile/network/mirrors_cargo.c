/* cargo, which has no variable for a source that replaces crates.io. So tools get a file. */
#include <ctype.h>

#include "swarmctl/agentfile/network/mirrors.h"

/* By this line, a tool host knows a file that it may replace. */
#define FIRST_LINE "# The user's mirrors, from swarmctl. Remove this line to keep your changes.\n"

/* CARGO_REGISTRIES_MY_CORP_INDEX is `index` in [registries.my-corp]. */
static void add_variables(SettingList *settings) {
    for (char **entry = environ; entry && *entry; entry++) {
        const char *rest = text_after(*entry, "CARGO_REGISTRIES_"), *value = rest ? strchr(rest, '=') : NULL;
        if (!value)
            continue;
        char *section = xformat("registries.%.*s", (int)(value - rest), rest);
        for (char *at = section; *at; at++)
            *at = *at == '_' ? '-' : (char)tolower((unsigned char)*at);
        char *key = strrchr(section, '-') ?: strrchr(section, '.');
        *key++ = '\0';
        *LIST_ADD(*settings) = (Setting){section, settings->count, xstrdup(key), xstrdup(value + 1)};
    }
}

static void add_key(Buf *file, const char *key, const char *value) {
    if (!value)
        return;
    buf_printf(file, "%s = ", key);
    buf_json_string(file, value, strlen(value));
    buf_puts(file, "\n");
}

static void add_heading(Buf *file, const char *section) {
    const char *name = strchr(section, '.') + 1;
    buf_printf(file, "[%.*s", (int)(name - section), section);
    buf_json_string(file, name, strlen(name));
    buf_puts(file, "]\n");
}

/* Adds the section's own name to the keys of `written`, if tools can use it. */
static void add_registry(Mirrors *mirrors, const SettingList *settings, const char *section, json_t *written,
                         Buf *file) {
    const char *key = text_after(section, "source.") ? "registry" : "index";
    AUTO(char) url = mirrors_add_url(mirrors, setting_list_get(settings, section, key) ?: "", NULL, NULL);
    if (!url)
        return;
    const char *token = setting_list_get(settings, section, "token");
    const char *placeholder = token ? mirrors_add_secret(mirrors, url, token) : NULL;
    add_heading(file, section);
    add_key(file, key, url);
    add_key(file, "token", placeholder);
    add_key(file, "credential-provider", placeholder ? "cargo:token" : NULL);
    jset(written, strchr(section, '.') + 1, json_true());
}

void mirrors_add_cargo(Mirrors *mirrors) {
    static const char *const names[] = {"config.toml", "config", "credentials.toml", "credentials"};
    AUTO_SETTINGS settings = {0};
    for (size_t i = 0; i < COUNT(names); i++)
        mirrors_read_settings(mirrors, mirrors_variable(mirrors, "CARGO_HOME") ?: "~/.cargo", names[i],
                              &settings);
    add_variables(&settings);
    AUTO(json_t) seen = json_pack("{sb}", "source.crates-io", true);
    AUTO(json_t) written = json_object();
    AUTO_BUF file = {0};
    buf_puts(&file, FIRST_LINE);
    EACH_OF(settings, setting) {
        const char *section = setting->section;
        if ((text_after(section, "source.") || text_after(section, "registries.")) && !jget(seen, section))
            add_registry(mirrors, &settings, section, written, &file);
        jset(seen, section, json_true());
    }
    const char *replacement = setting_list_get(&settings, "source.crates-io", "replace-with");
    if (replacement && jget(written, replacement)) {
        add_heading(&file, "source.crates-io");
        add_key(&file, "replace-with", replacement);
    }
    mirrors_add_authority_file(mirrors, mirrors_variable(mirrors, "CARGO_HTTP_CAINFO")
                                            ?: setting_list_get(&settings, "http", "cainfo"));
    if (json_object_size(written))
        network_set_text(&mirrors->found->files, "~/.cargo/config.toml", file.data);
}
