#include "lib/net/address.h"

#include <arpa/inet.h>

/* IPv4 addresses are held as ::ffff:a.b.c.d. */
enum { BITS = 128, IPV4_AT = 12 };

static const char *const special_ranges[] = {
    "0.0.0.0/8",      "10.0.0.0/8",     "100.64.0.0/10",    "127.0.0.0/8",
    "169.254.0.0/16", "172.16.0.0/12",  "192.0.0.0/24",     "192.0.2.0/24",
    "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",    "198.51.100.0/24",
    "203.0.113.0/24", "224.0.0.0/3",    "168.63.129.16/32", /* Azure's host services */
    "2001::/23",      "2001:db8::/32",  "3fff::/20",
};

static struct in6_addr from_ipv4(const void *bytes) {
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.s6_addr + IPV4_AT, bytes, sizeof(struct in_addr));
    return address;
}

static bool parse(const char *text, struct in6_addr *address) {
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = from_ipv4(&ipv4);
    return true;
}

static bool parse_range(const char *text, struct in6_addr *start, long *bits) {
    AUTO(char) address = xstrndup(text, strcspn(text, "/"));
    const char *length = strchr(text, '/');
    char *end = NULL;
    long given = length ? strtol(length + 1, &end, 10) : 0;
    *bits = !length ? BITS : MIN(given, BITS + 1) + (strchr(address, ':') ? 0 : IPV4_AT * 8);
    return parse(address, start) && given >= 0 && *bits <= BITS && (!length || (end > length + 1 && !*end));
}

static bool is_within(const struct in6_addr *address, const char *range) {
    struct in6_addr start;
    long bits;
    if (!range || !parse_range(range, &start, &bits))
        return false;
    for (long bit = 0; bit < bits; bit++)
        if ((address->s6_addr[bit / 8] ^ start.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

bool address_is_public(const char *text) {
    struct in6_addr address;
    if (!parse(text, &address))
        return false;
    if (is_within(&address, "64:ff9b::/96")) /* NAT64 */
        address = from_ipv4(address.s6_addr + IPV4_AT);
    else if (is_within(&address, "2002::/16")) /* 6to4 */
        address = from_ipv4(address.s6_addr + 2);
    for (size_t i = 0; i < COUNT(special_ranges); i++)
        if (is_within(&address, special_ranges[i]))
            return false;
    return is_within(&address, "0.0.0.0/0") || is_within(&address, "2000::/3");
}

bool address_is_range(const char *range) {
    return parse_range(range, &(struct in6_addr){0}, &(long){0});
}

bool address_is_within(const char *text, const char *range) {
    struct in6_addr address;
    return parse(text, &address) && is_within(&address, range);
}

bool address_range_is_within(const char *range, const char *wider) {
    struct in6_addr start, wider_start;
    long bits, wider_bits;
    return parse_range(range, &start, &bits) && parse_range(wider, &wider_start, &wider_bits) &&
           bits >= wider_bits && is_within(&start, wider);
}

static bool ranges_overlap(const char *a, const char *b) {
    return address_range_is_within(a, b) || address_range_is_within(b, a);
}

bool address_range_is_public(const char *range) {
    for (size_t i = 0; i < COUNT(special_ranges); i++)
        if (ranges_overlap(range, special_ranges[i]))
            return false;
    return address_range_is_within(range, "0.0.0.0/0") ||
           (address_range_is_within(range, "2000::/3") && !ranges_overlap(range, "2002::/16"));
}

bool address_is_loopback(const char *address) {
    return address_is_within(address, "127.0.0.0/8") || address_is_within(address, "::1");
}

bool address_is_allowed(const char *text, const json_t *allowed) {
    struct in6_addr address;
    if (!parse(text, &address))
        return false;
    EACH_ITEM(allowed, range)
        if (is_within(&address, json_string_value(range)))
            return true;
    return json_is_true(allowed) || address_is_public(text);
}

Error *address_check_allowed(const json_t *allowed) {
    struct in6_addr start;
    long bits;
    EACH_ITEM(allowed, range)
        if (!parse_range(json_string_value(range) ?: "", &start, &bits))
            return error_new(ERR_INVALID,
                             "allow_private_ips: \"%s\" is not an address or a range like 10.0.0.0/8",
                             json_string_value(range) ?: "");
    return NULL;
}
