#include "agentd/api/browser.h"

#include <arpa/inet.h>
#include <ctype.h>

/* "Example.com.:9000" gives "example.com". The caller frees it. */
static char *name_of(const char *authority) {
    bool is_bracketed = *authority == '[';
    char *name =
        xstrndup(authority + is_bracketed, strcspn(authority + is_bracketed, is_bracketed ? "]" : ":"));
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (text_ends_with(name, "."))
        name[strlen(name) - 1] = '\0';
    return name;
}

static bool is_listed(const TextList *allowed_hosts, const char *name) {
    EACH_OF(*allowed_hosts, entry) {
        const char *text = *entry, *scheme_end = strstr(text, "://");
        const char *start = scheme_end ? scheme_end + strlen("://") : text;
        AUTO(char) authority = xstrndup(start, strcspn(start, "/"));
        AUTO(char) listed = name_of(authority);
        if (text_is(listed, name))
            return true;
    }
    return false;
}

/* DNS rebinding takes a name in the public DNS: an address, a single label or a reserved suffix is none. */
static Error *check_host(const TextList *allowed_hosts, const char *host) {
    AUTO(char) name = name_of(host);
    struct in_addr address;
    if (!strchr(name, '.') || inet_pton(AF_INET, name, &address) || text_ends_with(name, ".localhost") ||
        text_ends_with(name, ".internal") || is_listed(allowed_hosts, name))
        return NULL;
    return error_remedy(
        error_code(error_new(ERR_FORBIDDEN, "this swarm does not go by the name %.100s", name),
                   "foreign_host"),
        "use its address, or add the name to allowed_hosts in the agentfile");
}

static bool is_own_origin(const TextList *allowed_hosts, const char *origin, const char *host) {
    const char *secure = text_after(origin, "https://"), *authority = secure ?: text_after(origin, "http://");
    /* The second is a proxy in front of us that rewrites Host. */
    return authority && (!strcasecmp(authority, host) || (secure && is_listed(allowed_hosts, secure)));
}

Error *browser_check(const Exchange *exchange, const TextList *allowed_hosts) {
    if (text_is(exchange_path(exchange), "/health")) /* it tells a page nothing, and probes go by any name */
        return NULL;
    const char *origin = exchange_header(exchange, "Origin"),
               *site = exchange_header(exchange, "Sec-Fetch-Site");
    const char *host = exchange_header(exchange, "Host") ?: "";
    bool only_reads = text_is(exchange_method(exchange), "GET");
    /* A browser names its origin whenever it writes, and no page has a token unless it was given one. */
    if (!origin && !site && (!only_reads || exchange_header(exchange, "Authorization")))
        return NULL;
    /* Another port of this host is "same-site". A link to the dashboard may stand anywhere. */
    bool follows_link = only_reads && text_is(exchange_header(exchange, "Sec-Fetch-Dest"), "document");
    if (origin ? !is_own_origin(allowed_hosts, origin, host)
               : site && !text_is(site, "same-origin") && !text_is(site, "none") && !follows_link)
        return error_code(error_new(ERR_FORBIDDEN, "other web pages may not use this API"), "foreign_origin");
    /* With TLS, no rebound name would match the certificate. */
    return http_serves_tls() ? NULL : check_host(allowed_hosts, host);
}
