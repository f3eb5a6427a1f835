#include "swarmctl/login/reach.h"

#include <netdb.h>

#include "lib/net/address.h"
#include "lib/oauth/metadata.h"
#include "lib/oauth/token.h"

static EgressVerdict judge(const LoginTarget *target, const EgressPolicy *policy, const char *url,
                           const Destination *destination) {
    bool is_beside = oauth_is_beside(url, target->url);
    EgressVerdict verdict =
        is_beside ? egress_policy_judge_given(policy, destination) : egress_policy_judge(policy, destination);
    if (verdict != EGRESS_DENIED && is_beside && destination_is_loopback(destination))
        return EGRESS_ANY;
    bool is_opened = destination_is_address(destination) && !address_is_public(destination->host) &&
                     address_is_allowed(destination->host, target->allow_private_ips);
    return verdict == EGRESS_ASK || (verdict == EGRESS_UNLISTED && is_opened) ? EGRESS_PUBLIC : verdict;
}

static TextList look_up(const Destination *destination) {
    TextList addresses = {0};
    struct addrinfo *found = NULL;
    /* Browsers and libcurl take every name below `localhost` for loopback, whatever a name server says. */
    bool is_local_name = destination_is_loopback(destination) && !destination_is_address(destination);
    if (getaddrinfo(is_local_name ? "localhost" : destination->host, NULL,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found))
        return addresses;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        char address[NI_MAXHOST];
        if (!getnameinfo(at->ai_addr, at->ai_addrlen, address, sizeof address, NULL, 0, NI_NUMERICHOST))
            text_list_add_once(&addresses, address);
    }
    freeaddrinfo(found);
    return addresses;
}

static Error *denied(const Destination *destination) {
    return error_new(ERR_FORBIDDEN, "network.deny covers %s", destination_text(destination).text);
}

static Error *unlisted(const Destination *destination, const char *why) {
    return error_remedy(error_new(ERR_FORBIDDEN, "%s %s", destination_text(destination).text, why),
                        "if the sign-in should go there, add \"%s\" to network.allow",
                        egress_allow_entry(destination).text);
}

/* All of a name's addresses must pass, since a browser or a proxy makes its own choice among them. */
static Error *check_addresses(const LoginTarget *target, const EgressPolicy *policy,
                              const Destination *destination, EgressVerdict verdict, HttpRoute *route) {
    AUTO_TEXTS addresses = look_up(destination);
    *route = (HttpRoute){.kind = ROUTE_ADDRESSES, .port = destination->port};
    EACH_OF(addresses, address) {
        if (egress_policy_denies_address(policy, *address, destination->port))
            return denied(destination);
        if (!egress_policy_admits(policy, verdict, *address, destination->port) &&
            !address_is_allowed(*address, target->allow_private_ips))
            return unlisted(destination, "is at a private address, which the agentfile was not trusted with");
        http_route_add(route, *address);
    }
    return NULL;
}

static Error *check_under(const LoginTarget *target, const EgressPolicy *policy, const char *url,
                          bool is_page, HttpRoute *route) {
    Destination destination;
    Error *err = oauth_check_url(url, target->url) ?: destination_of_url(url, &destination);
    if (err)
        return err;
    EgressVerdict verdict = judge(target, policy, url, &destination);
    if (verdict == EGRESS_DENIED)
        return denied(&destination);
    if (verdict == EGRESS_UNLISTED && !is_page)
        return unlisted(&destination, "is not allowed by the agent's network policy");
    if ((err = check_addresses(target, policy, &destination, MAX(verdict, EGRESS_PUBLIC), route)))
        return err;
    if (http_uses_proxy(&destination, false))
        route->kind = ROUTE_PROXY;
    else if (!*route->addresses && !is_page)
        return error_new(ERR_UNAVAILABLE, "cannot find the address of %s", destination.host);
    return NULL;
}

/* One agent's leave is enough, as the sign-in is for all. A server that has left the file has the default. */
static Error *check(const LoginTarget *target, const char *url, bool is_page, HttpRoute *route) {
    static const EgressPolicy by_default = {.allows_public = true};
    AUTO(Error) refusal = NULL;
    EACH_OF(target->policies, policy) {
        AUTO(Error) err = check_under(target, *policy, url, is_page, route);
        if (!error_is(err, ERR_FORBIDDEN))
            return MOVE(err);
        if (!refusal)
            refusal = MOVE(err);
    }
    return MOVE(refusal) ?: check_under(target, &by_default, url, is_page, route);
}

Error *reach_route(const LoginTarget *target, const char *url, HttpRoute *route) {
    return check(target, url, false, route);
}

Error *reach_check_page(const LoginTarget *target, const char *url) {
    return check(target, url, true, &(HttpRoute){0});
}

Error *reach_request(const LoginTarget *target, HttpRequest request, json_t **response) {
    HttpRoute route;
    request.route = &route;
    request.timeout_ms = OAUTH_REPLY_MS;
    request.max_bytes = OAUTH_REPLY_BYTES;
    return reach_route(target, request.url, &route) ?: AWAIT(response, http_start(&request, AWAITED));
}
