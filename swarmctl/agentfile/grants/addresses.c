/* Where URLs lead, and the private addresses that a file opens to its tools. */
#include "lib/net/address.h"
#include "lib/net/url.h"
#include "swarmctl/agentfile/grants/grants.h"

static const char *past_source_prefix(const char *text) {
    return text_after(text, "openapi://") ?: text;
}

/* With any user name and password. */
static char *authority_of(const char *url) {
    AUTO(char) origin = url_origin(past_source_prefix(url));
    const char *scheme_end = strstr(origin, "://");
    return xstrdup(scheme_end ? scheme_end + strlen("://") : origin);
}

static char *host_of(const char *url) {
    AUTO(char) authority = authority_of(url);
    const char *at = strrchr(authority, '@');
    return xstrdup(at ? at + 1 : authority);
}

/* A variable's value may hold a slash, which ends the host earlier than the written URL suggests. So the host
 * is taken from the real URL, and only then are the values hidden. */
char *grants_host(Loader *loader, const json_t *url) {
    Origin origin = origin_of(loader, url);
    AUTO(char) written = origin.masked ? host_of(origin.masked) : NULL;
    if (written && origin.unresolved)
        return MOVE(written);
    char *host = host_of(json_string_value(url) ?: "");
    EACH_MEMBER(text_is(host, written) ? NULL : origin.users, name, unused) {
        const char *value = env_get(loader->env, name), *found = value ? strstr(host, value) : NULL;
        if (!found || !env_user_chose(loader->env, value))
            continue;
        char *hidden = xformat("%.*s${%s}%s", (int)(found - host), host, name, found + strlen(value));
        free(host);
        host = hidden;
    }
    return host;
}

char *grants_address_variable(Loader *loader, const json_t *url) {
    Origin origin = origin_of(loader, url);
    AUTO(char) authority = origin.masked ? authority_of(origin.masked) : NULL;
    const char *name = text_after(authority, "${"), *end = name ? strchr(name, '}') : NULL;
    if (!end || (end[1] && (end[1] != ':' || end[2 + strspn(end + 2, "0123456789")])))
        return NULL;
    AUTO(char) variable = xstrndup(name, (size_t)(end - name));
    const char *value = env_get(loader->env, variable);
    return jget(origin.users, variable) && (!value || env_user_chose(loader->env, value)) ? MOVE(variable)
                                                                                          : NULL;
}

bool grants_is_users_url(Loader *loader, const json_t *url) {
    AUTO(char) variable = grants_address_variable(loader, url);
    return variable && text_after(origin_of(loader, url).masked, "${");
}

bool grants_host_is_private(const char *host) {
    static const char *const suffixes[] = {".localhost", ".local",       ".internal", ".lan",
                                           ".home.arpa", ".localdomain", ".corp",     ".svc"};
    if (address_is_range(host))
        return !address_is_public(host);
    for (size_t i = 0; i < COUNT(suffixes); i++)
        if (text_ends_with(host, suffixes[i]))
            return true;
    return !strchr(host, '.');
}

bool grants_url_destination(const json_t *url, Destination *out) {
    AUTO(char) origin = url_origin(json_string_value(url) ?: "");
    char *open_port = strstr(origin, ":${"); /* an api tool's argument */
    if (open_port)
        *open_port = '\0';
    AUTO(Error) err = destination_of_url(origin, out);
    if (!err && open_port)
        out->port = 0;
    return !err;
}

void grants_add_url(Loader *loader, const json_t *url) {
    Destination destination;
    if (!url || !grants_url_destination(url, &destination) || !grants_host_is_private(destination.host))
        return;
    AUTO(char) variable = grants_address_variable(loader, url);
    AUTO(char) shown = grants_host(loader, url);
    if (!variable) /* which is a grant itself */
        grants_add(loader, "address", shown, "", "connects to the private address %s", shown);
}

void grants_add_toolset_addresses(Loader *loader, const json_t *toolset) {
    AUTO(json_t) urls = toolset_urls(toolset);
    EACH_ITEM(urls, url)
        grants_add_url(loader, url);
    const json_t *allowed = jget(toolset, "allow_private_ips");
    if (json_is_true(allowed))
        grants_add(loader, "address", "*", "", "lets its tools reach any private address");
    EACH_ITEM(allowed, range)
        grants_add(loader, "address", json_string_value(range), "range",
                   "lets its tools reach the private addresses %s", json_string_value(range));
}
