#include "swarmctl/agentfile/network/mirrors.h"

#include <curl/curl.h>
#include <glob.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "lib/spec/registries.h"
#include "lib/spec/rows.h"
#include "swarmctl/agentfile/models/providers.h"
#include "swarmctl/agentfile/yaml/source.h"
#include "swarmctl/terminal/output.h"

#define SPACES " \t\n"

/* Reading the user's settings. */

const char *mirrors_variable(const Mirrors *mirrors, const char *name) {
    return env_get_users(mirrors->loader->env, name);
}

/* Leaves `text` empty unless it is a regular file outside the project. */
static void read_users_file(const Mirrors *mirrors, const char *folder, const char *given, Buf *text) {
    AUTO(char) expanded = path_expand_home(given);
    AUTO(char) home_based = folder ? path_expand_home(folder) : NULL;
    AUTO(char) path = path_join(home_based ?: mirrors->loader->workdir, expanded);
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        return;
    AUTO(char) parent = path_parent(path);
    AUTO(char) real_parent = path_real(parent);
    AUTO(char) real = path_real(path);
    if (project_holds(mirrors->project, real) || project_holds(mirrors->project, real_parent))
        return;
    AUTO(Error) err = access(path, R_OK) == 0 ? source_read(path, 4 * MIB, text) : NULL;
    if (err)
        output(stderr, YELLOW, "warning: tools do not get the mirrors in %s: %s\n", path, err->message);
}

void mirrors_read_settings(const Mirrors *mirrors, const char *folder, const char *path,
                           SettingList *settings) {
    AUTO_BUF text = {0};
    if (path)
        read_users_file(mirrors, folder, path, &text);
    settings_file_parse(buf_text(&text), settings);
}

/* The `login` or `password` that .netrc has for a host, or NULL. Its `default` is for no mirror in
 * particular. The caller frees the text. */
static char *netrc_get(const Mirrors *mirrors, const char *host, const char *key) {
    AUTO(char) words = xstrdup(buf_text(&mirrors->netrc));
    char *rest = NULL;
    bool is_hosts = false;
    for (const char *word = strtok_r(words, SPACES, &rest); word; word = strtok_r(NULL, SPACES, &rest)) {
        const char *value =
            words_have("machine login password account", word) ? strtok_r(NULL, SPACES, &rest) : NULL;
        if (words_have("machine default", word))
            is_hosts = value && !strcasecmp(value, host);
        else if (is_hosts && value && text_is(word, key))
            return *value == '"' ? xstrndup(value + 1, strcspn(value + 1, "\"")) : xstrdup(value);
    }
    return NULL;
}

/* Hosts and secrets. */

/* Where the URL proper starts, or NULL. */
static const char *web_url_in(const char *text) {
    const char *end = strstr(text, "://");
    size_t length = end ? (size_t)(end - text) : 0;
    if (length >= strlen("https") && !strncasecmp(end - strlen("https"), "https", strlen("https")))
        return end - strlen("https");
    if (length >= strlen("http") && !strncasecmp(end - strlen("http"), "http", strlen("http")))
        return end - strlen("http");
    return NULL;
}

static void add_rule(EgressRules *rules, Destination *destination) {
    EgressRule rule = {destination->host, destination->port, true};
    if (!egress_rules_find(rules, destination))
        rows_copy(&egress_rule_table, &rule, LIST_ADD(*rules));
}

static bool allow_host(Mirrors *mirrors, const char *url, Destination *destination) {
    AUTO(Error) err = destination_of_url(url, destination);
    if (err || (destination_is_loopback(destination) && jbool(mirrors->loader->options, "is_elsewhere")))
        return false;
    if (!registries_have(destination))
        add_rule(&mirrors->found->mirrors, destination);
    return true;
}

const char *mirrors_add_secret(Mirrors *mirrors, const char *url, const char *secret) {
    Destination to;
    AUTO(Error) err = destination_of_url(web_url_in(url) ?: "", &to);
    /* A public registry is no mirror, and a token for it is the user's account there. */
    if (err || registries_have(&to) || !network_is_header_text(secret))
        return NULL;
    size_t others = 0;
    EACH_OF(mirrors->found->credentials, known) {
        if (!egress_rules_find(&known->hosts, &to))
            continue;
        if (text_is(known->value, secret))
            return known->placeholder;
        others++;
    }
    if (!others && !strncasecmp(web_url_in(url), "http:", strlen("http:")) && !destination_is_loopback(&to))
        output(stderr, YELLOW, "warning: tools cannot sign in to the mirror %s, as it does not use https\n",
               destination_text(&to).text);
    AUTO(char) name = xformat("secret %zu of the mirror %s", others + 1, destination_text(&to).text);
    Credential *credential = network_add_credential(mirrors->found, name, secret);
    credential->is_mirror = true;
    add_rule(&credential->hosts, &to);
    return credential->placeholder;
}

/* As it goes before the host in a URL, "@" included. The caller frees the text. */
static char *hide_login(Mirrors *mirrors, const char *url, const char *user, const char *password) {
    bool user_is_token = text_is_blank(password) || text_is(password, "x-oauth-basic");
    const char *placeholder = mirrors_add_secret(mirrors, url, user_is_token ? user : password);
    AUTO(char) escaped = url_escape(user ?: "");
    if (!placeholder)
        return xstrdup("");
    if (user_is_token)
        return xformat("%s%s%s@", placeholder, password ? ":" : "", password ?: "");
    return xformat("%s:%s@", escaped, placeholder);
}

char *mirrors_add_url(Mirrors *mirrors, const char *text, const char *user, const char *password) {
    const char *url = web_url_in(text);
    if (!url)
        return NULL;
    /* By its text: a password may hold characters that a strict parser refuses, and clients take. */
    const char *start = strstr(url, "://") + strlen("://");
    const char *at = memrchr(start, '@', strcspn(start, "/?#")), *host = at ? at + 1 : start;
    const char *colon = at ? memchr(start, ':', (size_t)(at - start)) : NULL;
    AUTO(char) bare = xformat("%.*s%s", (int)(start - url), url, host);
    Destination destination;
    if (!allow_host(mirrors, bare, &destination))
        return NULL;
    AUTO(char) own_user = at ? url_unescape(start, (size_t)((colon ?: at) - start)) : xstrdup(user);
    AUTO(char) own_password = colon ? url_unescape(colon + 1, (size_t)(at - colon - 1)) : xstrdup(password);
    if (!own_password && (own_password = netrc_get(mirrors, destination.host, "password")) && !own_user)
        own_user = netrc_get(mirrors, destination.host, "login");
    AUTO(char) login = hide_login(mirrors, bare, own_user, own_password);
    return xformat("%.*s%s%s", (int)(start - text), text, login, host);
}

void mirrors_set(Mirrors *mirrors, const char *variable, const char *value) {
    if (!text_is_blank(value))
        network_set_text(&mirrors->found->variables, variable, value);
}

void mirrors_set_urls(Mirrors *mirrors, const char *variable, const char *urls) {
    AUTO(char) words = xstrdup(urls);
    AUTO_BUF kept = {0};
    for (char *rest = words, *word; (word = strsep(&rest, SPACES));) {
        AUTO(char) url = mirrors_add_url(mirrors, word, NULL, NULL);
        if (url)
            buf_printf(&kept, "%s%s", kept.length ? " " : "", url);
    }
    mirrors_set(mirrors, variable, kept.data);
}

/* Certificate authorities. */

static const char *usual_authority_file(void) {
    return curl_version_info(CURLVERSION_NOW)->cainfo ?: "";
}

void mirrors_add_authorities(Mirrors *mirrors, const char *pem) {
    AUTO_TEXTS certificates = pem_certificates(pem ?: "");
    if (certificates.count && !mirrors->usual_authorities.length)
        error_free(file_read(usual_authority_file(), 4 * MIB, &mirrors->usual_authorities));
    AUTO_BUF all = {0};
    buf_puts(&all, mirrors->found->mirror_authorities ?: "");
    EACH_OF(certificates, certificate)
        if (!strstr(buf_text(&mirrors->usual_authorities), *certificate) &&
            !strstr(buf_text(&all), *certificate))
            buf_puts(&all, *certificate);
    text_set(&mirrors->found->mirror_authorities, all.length ? all.data : NULL);
}

void mirrors_add_authority_file(Mirrors *mirrors, const char *path) {
    AUTO_BUF pem = {0};
    if (path && !text_is(path, usual_authority_file()))
        read_users_file(mirrors, NULL, path, &pem);
    mirrors_add_authorities(mirrors, pem.data);
}

/* The package managers that need only a few lines. */

/* A list of URLs and the words `direct` and `off`, in which "," and "|" differ in meaning. */
static void set_go_proxies(Mirrors *mirrors, const char *list) {
    AUTO_BUF kept = {0};
    char separator = ',';
    for (const char *at = list ?: ""; *at; at += *at != '\0') {
        AUTO(char) word = source_trim(at, strcspn(at, ",|"));
        AUTO(char) url = xformat("%s%s", strstr(word, "://") ? "" : "https://", word);
        AUTO(char) given =
            words_have("direct off", word) ? xstrdup(word) : mirrors_add_url(mirrors, url, NULL, NULL);
        at += strcspn(at, ",|");
        if (!given)
            continue;
        buf_printf(&kept, "%.*s%s", kept.length > 0, &separator, given);
        separator = *at;
    }
    mirrors_set(mirrors, "GOPROXY", kept.data);
}

static void add_go(Mirrors *mirrors) {
    static const char *const names[] = {"GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOPRIVATE"};
    AUTO_SETTINGS settings = {0};
    mirrors_read_settings(mirrors, mirrors->config_home, mirrors_variable(mirrors, "GOENV") ?: "go/env",
                          &settings);
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = mirrors_variable(mirrors, names[i]) ?: setting_list_get(&settings, "", names[i]);
        if (text_is(names[i], "GOPROXY")) {
            set_go_proxies(mirrors, value);
        } else if (value && strstr(value, "://")) { /* GOSUMDB may be "NAME URL" */
            AUTO(char) given = mirrors_add_url(mirrors, value, NULL, NULL);
            mirrors_set(mirrors, names[i], given);
        } else {
            mirrors_set(mirrors, names[i], value);
        }
    }
}

/* Only the hosts: the lines are for this machine's distribution, which an agent's image need not be. */
static void add_apt(Mirrors *mirrors) {
    glob_t files = {0};
    glob("/etc/apt/sources.list{,.d/*.list,.d/*.sources}", GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        AUTO_BUF text = {0};
        read_users_file(mirrors, NULL, files.gl_pathv[i], &text);
        for (char *lines = text.data, *line; (line = strsep(&lines, "\n"));)
            for (char *word; (word = strsep(&line, SPACES)) && *word != '#';)
                if (web_url_in(word))
                    allow_host(mirrors, web_url_in(word), &(Destination){0});
    }
    globfree(&files);
}

static void add_single_variables(Mirrors *mirrors) {
    static const char *const urls[] = {
        "YARN_REGISTRY",     "YARN_NPM_REGISTRY_SERVER", "BUN_CONFIG_REGISTRY", "COREPACK_NPM_REGISTRY",
        "NODEJS_ORG_MIRROR", "RUSTUP_DIST_SERVER",       "CONDA_CHANNEL_ALIAS", "UV_PYTHON_INSTALL_MIRROR"};
    for (size_t i = 0; i < COUNT(urls); i++)
        mirrors_set_urls(mirrors, urls[i], mirrors_variable(mirrors, urls[i]));
    mirrors_add_authority_file(mirrors, mirrors_variable(mirrors, "NODE_EXTRA_CA_CERTS"));
}

void mirrors_find(const Loader *loader, EgressPolicy *found) {
    Mirrors mirrors = {.loader = loader, .found = found, .project = path_real(loader->dir)};
    mirrors.config_home = xstrdup(mirrors_variable(&mirrors, "XDG_CONFIG_HOME") ?: "~/.config");
    read_users_file(&mirrors, NULL, mirrors_variable(&mirrors, "NETRC") ?: "~/.netrc", &mirrors.netrc);
    mirrors_add_python(&mirrors);
    mirrors_add_npm(&mirrors);
    mirrors_add_cargo(&mirrors);
    add_go(&mirrors);
    add_apt(&mirrors);
    add_single_variables(&mirrors);
    free(mirrors.project);
    free(mirrors.config_home);
    buf_clear(&mirrors.netrc);
    buf_clear(&mirrors.usual_authorities);
}

void mirrors_merge(const EgressPolicy *found, EgressPolicy *policy) {
    EACH_OF(found->mirrors, rule)
        rows_copy(&egress_rule_table, rule, LIST_ADD(policy->mirrors));
    EACH_OF(found->credentials, credential)
        rows_copy(&credential_table, credential, LIST_ADD(policy->credentials));
    EACH_OF(found->variables, variable)
        if (!MAP_FIND(policy->variables, variable->name))
            network_set_text(&policy->variables, variable->name, variable->text);
    EACH_OF(found->files, file)
        network_set_text(&policy->files, file->name, file->text);
    text_set(&policy->mirror_authorities, found->mirror_authorities);
}
