#include "lib/net/destination.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "lib/net/address.h"
#include "lib/net/url.h"

#define DIGITS "0123456789"

enum { LABEL_MAX = 63, IPV4_AT = 12 };

static Error *parse_port(const char *text, int *port) {
    size_t digits = strspn(text, DIGITS);
    long number = digits && digits <= 5 && !text[digits] ? strtol(text, NULL, 10) : 0;
    if (number < 1 || number > PORT_MAX)
        return error_new(ERR_INVALID, "the port must be one number from 1 to %d", PORT_MAX);
    *port = (int)number;
    return NULL;
}

static Error *normalize_ipv6(char *host) {
    struct in6_addr address;
    if (inet_pton(AF_INET6, host, &address) != 1)
        return error_new(ERR_INVALID, "it is no IPv6 address; with a port, one is written [fd00::1]:443");
    if (IN6_IS_ADDR_V4MAPPED(&address))
        inet_ntop(AF_INET, address.s6_addr + IPV4_AT, host, HOST_MAX);
    else
        inet_ntop(AF_INET6, &address, host, HOST_MAX);
    return NULL;
}

static Error *normalize_name(char *host) {
    size_t label = 0;
    for (char *at = host;; at++) {
        unsigned char letter = (unsigned char)*at;
        if (letter == '.' || !letter) {
            if (!label || label > LABEL_MAX)
                return error_new(ERR_INVALID, "each part of a host's name has 1 to %d characters", LABEL_MAX);
            if (!letter)
                return NULL;
            label = 0;
            continue;
        }
        if (letter > 127)
            return error_new(ERR_INVALID, "an international name must be in its ASCII form, with xn--");
        if (!isalnum(letter) && letter != '-' && letter != '_')
            return error_new(ERR_INVALID, "a host's name has only letters, digits, `-`, `_` and dots");
        *at = (char)tolower(letter);
        label++;
    }
}

/* Resolvers read 127.1, 0x7f000001 and 2130706433 as addresses, so none of those may pass for a name. */
static Error *normalize_ipv4(char *host) {
    const char *dot = strrchr(host, '.'), *last = dot ? dot + 1 : host;
    struct in_addr address;
    if (inet_aton(host, &address))
        inet_ntop(AF_INET, &address, host, HOST_MAX);
    else if (!last[strspn(last, DIGITS)])
        return error_new(ERR_INVALID, "it is no IPv4 address, and a host's name cannot end in a number");
    return NULL;
}

Error *destination_parse(const char *text, int default_port, Destination *out) {
    Destination parsed = {.port = default_port};
    bool has_brackets = *text == '[';
    bool is_ipv6 = has_brackets || strchr(text, ':') != strrchr(text, ':');
    const char *host = text + has_brackets;
    size_t length = is_ipv6 && !has_brackets ? strlen(host) : strcspn(host, has_brackets ? "]" : ":");
    if (has_brackets && (!host[length] || (host[length + 1] && host[length + 1] != ':')))
        return error_new(ERR_INVALID, "an IPv6 address with a port is written [fd00::1]:443");
    const char *port = host + length + has_brackets;
    if (!is_ipv6 && length && host[length - 1] == '.')
        length--;
    if (!length || length > HOST_MAX)
        return error_new(ERR_INVALID, "a host has 1 to %d characters", HOST_MAX);
    memcpy(parsed.host, host, length);
    Error *err = is_ipv6 ? normalize_ipv6(parsed.host) : normalize_name(parsed.host);
    if (!err && !is_ipv6)
        err = normalize_ipv4(parsed.host);
    if (!err && *port)
        err = parse_port(port + 1, &parsed.port);
    if (!err)
        *out = parsed;
    return err;
}

Error *destination_of_url(const char *url, Destination *out) {
    AUTO(char) host = url_ascii_host(url);
    int port = host ? url_port(url) : 0;
    return port ? destination_parse(host, port, out) : error_new(ERR_INVALID, "it is no URL with a host");
}

bool destination_is_address(const Destination *destination) {
    return strchr(destination->host, ':') || url_host_is_address(destination->host);
}

bool destination_is_loopback(const Destination *destination) {
    const char *host = destination->host;
    return text_is(host, "localhost") || text_ends_with(host, ".localhost") || address_is_loopback(host);
}

DestinationText destination_text(const Destination *destination) {
    DestinationText shown;
    bool brackets = destination->port && strchr(destination->host, ':');
    int length = snprintf(shown.text, sizeof shown.text, brackets ? "[%s]" : "%s", destination->host);
    if (destination->port)
        snprintf(shown.text + length, sizeof shown.text - (size_t)length, ":%hu",
                 (unsigned short)destination->port);
    return shown;
}
