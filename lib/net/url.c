#include "lib/net/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <gnutls/gnutls.h>

DEFINE_AUTO(CURLU, curl_url_cleanup)

static char *own(char *curl_text) {
    char *text = xstrdup(curl_text);
    curl_free(curl_text);
    return text;
}

char *url_escape(const char *text) {
    return own(curl_easy_escape(NULL, text, 0));
}

char *url_unescape(const char *text, size_t length) {
    return length ? own(curl_easy_unescape(NULL, text, (int)length, NULL)) : xstrdup("");
}

char *url_join(const char *base, const char *path) {
    size_t length = strlen(base);
    while (length && base[length - 1] == '/')
        length--;
    return xformat("%.*s/%s", (int)length, base, path + strspn(path, "/"));
}

char *url_part(const char *url, int part) {
    AUTO(CURLU) parsed = curl_url();
    char *text = NULL;
    if (!url || curl_url_set(parsed, CURLUPART_URL, url, 0) ||
        curl_url_get(parsed, (CURLUPart)part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0))
        return NULL;
    return own(text);
}

/* Not CURLU_PUNYCODE, which in libcurl 7.88 leaks a name that it cannot convert. */
char *url_ascii_host(const char *url) {
    AUTO(char) host = url_part(url, CURLUPART_HOST);
    gnutls_datum_t ascii = {0};
    if (!host || gnutls_idna_map(host, (unsigned)strlen(host), &ascii, 0) < 0)
        return NULL;
    char *text = xstrndup((const char *)ascii.data, ascii.size);
    gnutls_free(ascii.data);
    return text;
}

char *url_origin(const char *url) {
    size_t scheme = strcspn(url, ":/?#");
    size_t start = text_after(url + scheme, "://") ? scheme + strlen("://") : 0;
    return xstrndup(url, start + strcspn(url + start, "/?#"));
}

bool url_same_origin(const char *a, const char *b) {
    static const CURLUPart parts[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    for (size_t i = 0; i < COUNT(parts); i++) {
        AUTO(char) first = url_part(a, (int)parts[i]);
        AUTO(char) second = url_part(b, (int)parts[i]);
        if (!first || !second || strcasecmp(first, second) != 0)
            return false;
    }
    return true;
}

int url_loopback_port(const char *url) {
    AUTO(char) host = url_part(url, CURLUPART_HOST);
    struct in_addr address;
    if (!host)
        return 0;
    bool loopback = inet_pton(AF_INET, host, &address) == 1
                        ? !address.s_addr || ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET
                        : strcasecmp(host, "localhost") == 0 || text_is(host, "[::1]");
    return loopback ? url_port(url) : 0;
}

int url_port(const char *url) {
    AUTO(char) port = url_part(url, CURLUPART_PORT);
    return port ? (int)strtol(port, NULL, 10) : 0;
}

bool url_host_is_address(const char *host) {
    return host && inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}
