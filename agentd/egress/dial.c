/* Invariants:
 *
 * - A route names only addresses that judge_address() has passed, and nothing is looked up after that.
 * - A company's proxy may choose any of a name's addresses, so it is used only if all that are known pass.
 *   A name that only it can look up is left to it.
 * - Loopback means the host's. In a container that is the relay or nothing, never the container's own. */
#include "agentd/egress/dial.h"

#include <ifaddrs.h>
#include <netdb.h>

#include "agentd/egress/resolver.h"
#include "lib/base/sequence.h"
#include "lib/net/address.h"

/* Linux takes the unspecified address to mean its own loopback. */
static bool is_loopback(const char *address) {
    return address_is_loopback(address) || text_is(address, "0.0.0.0") || text_is(address, "::");
}

static int prefix_length(const struct sockaddr *mask) {
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)mask)->sin6_addr;
    if (mask->sa_family == AF_INET)
        return __builtin_popcount(((const struct sockaddr_in *)mask)->sin_addr.s_addr);
    int length = 0;
    for (size_t i = 0; i < sizeof ipv6->s6_addr; i++)
        length += __builtin_popcount(ipv6->s6_addr[i]);
    return length;
}

/* Whether it is an interface's own address; or, with `or_neighbour`, on an interface's network. */
static bool is_local(const char *address, bool or_neighbour) {
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return true;
    bool found = false;
    for (const struct ifaddrs *at = interfaces; at && !found; at = at->ifa_next) {
        char own[NI_MAXHOST];
        if (!at->ifa_addr || !at->ifa_netmask ||
            getnameinfo(at->ifa_addr, sizeof(struct sockaddr_in6), own, sizeof own, NULL, 0, NI_NUMERICHOST))
            continue;
        own[strcspn(own, "%")] = 0;
        AUTO(char) network = xformat("%s/%d", own, prefix_length(at->ifa_netmask));
        found = address_is_within(address, or_neighbour ? network : own);
    }
    freeifaddrs(interfaces);
    return found;
}

static bool peer_is_at(const Peer *peer, const Destination *destination, const char *address) {
    if (!peer || peer->a2a)
        return false;
    Destination its;
    AUTO(Error) unreadable = destination_of_url(peer->url, &its);
    if (unreadable || its.port != destination->port)
        return false;
    return destination_is_loopback(&its) ? is_loopback(address) : text_is(its.host, destination->host);
}

static bool is_own_api(const Dial *dial, const char *address) {
    return dial->destination.port == dial->egress->api_port &&
           (is_loopback(address) ? !http_loopback_is_private() : is_local(address, false));
}

/* A swarm's containers share a network, and all listen on one port. */
static bool is_other_agent(const Dial *dial, const char *address) {
    const Egress *egress = dial->egress;
    if (http_loopback_is_private() && dial->destination.port == AGENT_PORT && !is_loopback(address) &&
        is_local(address, true))
        return true;
    if (address_is_public(address))
        return false;
    bool found = peer_is_at(egress->spec->front, &dial->destination, address);
    EACH_OF(egress->spec->peers, peer)
        found = found || peer_is_at(peer, &dial->destination, address);
    EACH_OF(egress->spec->agents, peer)
        found = found || peer_is_at(peer, &dial->destination, address);
    return found;
}

static bool toolset_allows(const json_t *allow_private_ips, const char *address) {
    EACH_ITEM(allow_private_ips, range)
        if (address_is_within(address, json_string_value(range)))
            return true;
    return json_is_true(allow_private_ips);
}

static Verdict judge_address(const Dial *dial, const char *address) {
    const EgressPolicy *policy = egress_policy(dial->egress);
    int port = dial->destination.port;
    if (egress_policy_denies_address(policy, address, port))
        return VERDICT_DENIED;
    if (!dial->is_given && is_own_api(dial, address))
        return VERDICT_AGENT;
    /* A relay may be there for a model alone, so `allow_private_ips` does not open it. */
    bool is_relayed = is_loopback(address) && http_loopback_is_private();
    if (!is_relayed && toolset_allows(dial->allowed, address))
        return VERDICT_ALLOWED;
    if (!dial->is_given && is_other_agent(dial, address))
        return VERDICT_AGENT;
    EgressVerdict verdict = dial->reaches_private ? EGRESS_ANY : EGRESS_PUBLIC;
    return egress_policy_admits(policy, verdict, address, port) ? VERDICT_ALLOWED : VERDICT_PRIVATE;
}

static EgressVerdict judge_destination(const Dial *dial) {
    const EgressPolicy *policy = egress_policy(dial->egress);
    return dial->is_given ? egress_policy_judge_given(policy, &dial->destination)
                          : egress_policy_judge(policy, &dial->destination);
}

static Error *refuse(const Dial *dial, Verdict verdict) {
    return egress_refuse(dial->egress, &dial->origin, &dial->destination, verdict);
}

typedef struct {
    bool has_loopback, has_public;
    Verdict refusal; /* of an address that did not pass, or VERDICT_ALLOWED */
} Findings;

static Findings add_passing_addresses(const Dial *dial, const json_t *addresses, HttpRoute *route) {
    Findings findings = {.refusal = VERDICT_ALLOWED};
    EACH_ITEM(addresses, item) {
        const char *address = json_string_value(item);
        Verdict verdict = judge_address(dial, address);
        if (verdict != VERDICT_ALLOWED) {
            findings.refusal = verdict;
            continue;
        }
        findings.has_loopback |= is_loopback(address);
        findings.has_public |= address_is_public(address);
        http_route_add(route, address);
    }
    return findings;
}

static Error *no_relay(const Dial *dial) {
    Error *err = error_new(ERR_UNAVAILABLE, "cannot reach %s: no relay leads to that port of the host",
                           destination_text(&dial->destination).text);
    return error_remedy(error_code(err, "unreachable"), "add \"localhost:%d\" to network.allow",
                        dial->destination.port);
}

static bool is_mirror(const Dial *dial) {
    CredentialList credentials = egress_policy_credentials(egress_policy(dial->egress), &dial->destination);
    bool found = false;
    EACH_OF(credentials, credential)
        found = found || (*credential)->is_mirror;
    free(credentials.items);
    return found;
}

Error *dial_choose_route(Dial *dial, const json_t *addresses) {
    HttpRoute route = {.kind = ROUTE_ADDRESSES, .port = dial->destination.port, .is_mirror = is_mirror(dial)};
    Findings found = add_passing_addresses(dial, addresses, &route);
    bool stays_inside = found.has_loopback || (dial->knows_no_proxy && *route.addresses && !found.has_public);
    if (found.has_loopback && http_loopback_is_private())
        route.kind = ROUTE_RELAY;
    else if (!stays_inside && http_uses_proxy(&dial->destination, dial->is_plain_http))
        route.kind = ROUTE_PROXY;
    bool needs_all = route.kind != ROUTE_ADDRESSES; /* a proxy or the relay makes its own choice */
    if (found.refusal != VERDICT_ALLOWED && (needs_all || !*route.addresses))
        return refuse(dial, found.refusal);
    egress_note_allowed(dial->egress, &dial->origin, &dial->destination, dial->is_given);
    if (route.kind == ROUTE_RELAY && !http_has_relay(route.port))
        return no_relay(dial);
    if (route.kind != ROUTE_ADDRESSES || *route.addresses)
        dial->route = route;
    return NULL;
}

typedef struct {
    Sequence sequence;
    Dial *dial;
} Dialing;

static json_t *addresses_without_look_up(const Dial *dial) {
    const Destination *destination = &dial->destination;
    if (destination_is_address(destination))
        return json_pack("[s]", destination->host);
    if (destination_is_loopback(destination))
        return json_pack("[s,s]", "127.0.0.1", "::1");
    const char *known = egress_policy_known_address(egress_policy(dial->egress), destination->host);
    return known ? json_pack("[s]", known) : NULL;
}

static Op *look_up(void *self) {
    Dialing *dialing = self;
    const Dial *dial = dialing->dial;
    dialing->sequence.last = addresses_without_look_up(dial);
    if (dialing->sequence.last)
        return NULL;
    return resolver_start(dial->egress->resolver, dial->destination.host,
                          http_uses_proxy(&dial->destination, dial->is_plain_http), NEXT_ANYWAY(self));
}

static Op *choose_route(void *self) {
    Dialing *dialing = self;
    Error *failure = dialing->sequence.failure;
    /* Only a name server's own failure leaves the name to a company's proxy. */
    if (failure && !text_is(failure->code, "unreachable"))
        return sequence_end(self, error_copy(failure), NULL);
    Error *err = dial_choose_route(dialing->dial, dialing->sequence.last);
    if (!err && dialing->dial->route.kind == ROUTE_NOWHERE)
        err = error_copy(failure);
    return sequence_end(self, err, NULL);
}

Op *dial_start(Dial *dial, Then then) {
    static Step *const steps[] = {look_up, choose_route, NULL};
    dial_clear(dial);
    dial->route = (HttpRoute){0};
    dial->judgement = judge_destination(dial);
    dial->is_listed = true;
    LIST_INSERT_HEAD(&dial->egress->dials, dial, link);
    Dialing *dialing = sequence_new(sizeof *dialing, NULL, then);
    dialing->dial = dial;
    return sequence_run(dialing, steps);
}

void dial_clear(Dial *dial) {
    if (dial->is_listed)
        LIST_REMOVE(dial, link);
    dial->is_listed = false;
}

/* What a person or `allow_private_ips` opened stays open until the policy says less than it did then. */
static Verdict review(Dial *dial) {
    EgressVerdict before = dial->judgement, now = dial->judgement = judge_destination(dial);
    if (now < before && now < EGRESS_PUBLIC)
        return now == EGRESS_DENIED ? VERDICT_DENIED : VERDICT_UNLISTED;
    if (now < before)
        dial->reaches_private = false;
    AUTO(char) addresses = xstrdup(dial->route.addresses);
    Verdict verdict = VERDICT_ALLOWED;
    for (char *rest = addresses, *address; verdict == VERDICT_ALLOWED && (address = strsep(&rest, ","));)
        if (*address)
            verdict = judge_address(dial, address);
    return verdict;
}

void dials_review(Egress *egress) {
    Dial *dial;
    LIST_FOREACH(dial, &egress->dials, link) {
        Verdict verdict = dial->user && !op_stopped(dial->user) ? review(dial) : VERDICT_ALLOWED;
        if (verdict != VERDICT_ALLOWED)
            op_cancel_with(dial->user, refuse(dial, verdict));
    }
}

void egress_close_approved(Egress *egress, const char *token) {
    Dial *dial;
    LIST_FOREACH(dial, &egress->dials, link)
        if (dial->user && dial->judgement == EGRESS_ASK && text_is(dial->origin.token, token))
            op_cancel(dial->user);
}
