/* Where URLs lead, and the private addresses that a file opens to its tools. */
#include <ctype.h>
#include <curl/curl.h>

#include "lib/net/address.h"
#include "lib/net/url.h"
#include "swarmctl/agentfile/grants/grants.h"

char *grants_host(Loader *loader, const json_t *url) {
    const char *text = origin_of(loader, url).masked ?: json_string_value(url) ?: "";
    AUTO(char) origin = url_origin(text_after(text, "openapi://") ?: text);
    const char *at = strrchr(origin, '@'), *scheme_end = strstr(origin, "://");
    if (at)
        return xstrdup(at + 1);
    return xstrdup(scheme_end ? scheme_end + strlen("://") : origin);
}

char *grants_address_variable(Loader *loader, const json_t *url) {
    const json_t *users = origin_of(loader, url).users;
    AUTO(char) host = users ? grants_host(loader, url) : NULL;
    const char *name = text_after(host, "$");
    const char *port = name ? strchrnul(name, ':') : NULL;
    if (!name || (*port && port[1 + strspn(port + 1, "0123456789")]))
        return NULL;
    AUTO(char) variable = xstrndup(name, (size_t)(port - name));
    return jget(users, variable) ? MOVE(variable) : NULL;
}

/* `host` is as libcurl gives it: an IPv4 address in its usual form, and an IPv6 one in brackets. */
static bool is_private_host(char *host) {
    static const char *const suffixes[] = {".localhost", ".local",       ".internal", ".lan",
                                           ".home.arpa", ".localdomain", ".corp",     ".svc"};
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (text_ends_with(host, ".") || text_ends_with(host, "]"))
        host[strlen(host) - 1] = '\0';
    if (*host == '[' || url_host_is_address(host))
        return !address_is_public(host + (*host == '['));
    for (size_t i = 0; i < COUNT(suffixes); i++)
        if (text_ends_with(host, suffixes[i]))
            return true;
    return !strchr(host, '.');
}

void grants_add_url(Loader *loader, const json_t *url) {
    AUTO(char) variable = grants_address_variable(loader, url);
    if (!url || variable) /* which is a grant itself */
        return;
    AUTO(char) origin = url_origin(json_string_value(url));
    AUTO(char) host = url_part(origin, CURLUPART_HOST);
    AUTO(char) shown = grants_host(loader, url);
    if (host && is_private_host(host))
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
