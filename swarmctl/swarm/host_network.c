#include "swarmctl/swarm/host_network.h"

#include <ifaddrs.h>
#include <netdb.h>

#include "lib/base/file.h"
#include "lib/net/address.h"
#include "swarmctl/agentfile/network/network.h"

enum { HTTP_PORT = 80, HTTPS_PORT = 443, MAX_KNOWN_HOSTS = 1000 };

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

TextList host_network_addresses(void) {
    TextList addresses = {0};
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) < 0)
        return addresses;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        char address[NI_MAXHOST];
        int family = at->ifa_addr ? at->ifa_addr->sa_family : AF_UNSPEC;
        socklen_t size = family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
        if ((family == AF_INET || family == AF_INET6) &&
            getnameinfo(at->ifa_addr, size, address, sizeof address, NULL, 0, NI_NUMERICHOST) == 0 &&
            address_is_public(address))
            text_list_add_once(&addresses, address);
    }
    freeifaddrs(all);
    if (addresses.count) /* for the spec's hash */
        qsort(addresses.items, addresses.count, sizeof *addresses.items, compare_texts);
    return addresses;
}

static void read_hosts_line(char *line, json_t *hosts) {
    char *rest = NULL;
    line[strcspn(line, "#")] = '\0';
    const char *given = strtok_r(line, " \t\r", &rest);
    Destination address, name;
    AUTO(Error) err = destination_parse(given ?: "", 0, &address);
    /* Lists that block advertising send their many names to the unspecified address. */
    if (err || !destination_is_address(&address) || words_have("0.0.0.0 ::", address.host))
        return;
    for (const char *word; (word = strtok_r(NULL, " \t\r", &rest));) {
        AUTO(Error) invalid = destination_parse(word, 0, &name);
        if (invalid || destination_is_loopback(&name) || destination_is_address(&name))
            continue;
        const char *earlier = jstr(hosts, name.host);
        if (!earlier || (strchr(earlier, ':') && !strchr(address.host, ':'))) /* containers often lack IPv6 */
            jset(hosts, name.host, json_string(address.host));
    }
}

/* From each name to its address. The caller owns the object. */
static json_t *read_hosts_file(void) {
    json_t *hosts = json_object();
    AUTO_BUF text = {0};
    error_free(file_read(_PATH_HOSTS, 16 * MIB, &text));
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
        read_hosts_line(line, hosts);
    return hosts;
}

static void add_known_host(EgressPolicy *policy, const json_t *hosts, const char *name) {
    if (jget(hosts, name) && policy->known_hosts.count < MAX_KNOWN_HOSTS)
        network_set_text(&policy->known_hosts, name, jstr(hosts, name));
}

typedef struct {
    const json_t *names, *hosts;
    json_t *granted; /* as keys: ids */
} Facts;

static void complete_rules(const Facts *facts, EgressPolicy *policy, EgressRules *rules) {
    EACH_OF(*rules, rule) {
        AUTO(char) key = network_name_key(rule, rules == &policy->toolset_hosts);
        const char *id = jstr(jget(jget(facts->names, key), "grant"), "id");
        if (id && jget(facts->granted, id))
            rule->reaches_private = true;
        add_known_host(policy, facts->hosts, rule->host);
    }
}

/* The names that no rule spells out, if they could be reached at the address that the file gives. */
static void add_other_known_hosts(EgressPolicy *policy, const json_t *hosts) {
    EACH_MEMBER(hosts, name, address) {
        Destination destination = {.port = HTTPS_PORT};
        snprintf(destination.host, sizeof destination.host, "%s", name);
        EgressVerdict verdict = egress_policy_judge(policy, &destination);
        const char *text = json_string_value(address);
        if (!address_is_loopback(text) &&
            egress_policy_admits(policy, verdict == EGRESS_ASK ? EGRESS_PUBLIC : verdict, text, HTTPS_PORT))
            add_known_host(policy, hosts, name);
    }
}

void host_network_apply(SwarmModel *model, const json_t *name_grants) {
    AUTO(json_t) hosts = read_hosts_file();
    AUTO(json_t) granted = json_object();
    AUTO_TEXTS addresses = host_network_addresses();
    EACH_ITEM(name_grants, grant)
        jset(granted, jstr(grant, "id"), json_true());
    Facts facts = {model->names, hosts, granted};
    EACH_OF(model->agents, agent) {
        EgressPolicy *policy = &agent->egress;
        text_list_merge(&policy->host_addresses, &addresses);
        complete_rules(&facts, policy, &policy->allow);
        complete_rules(&facts, policy, &policy->mirrors);
        complete_rules(&facts, policy, &policy->toolset_hosts);
        EACH_OF(policy->credentials, credential)
            complete_rules(&facts, policy, &credential->hosts);
        add_other_known_hosts(policy, hosts);
    }
}

static void add_loopback_ports(const EgressPolicy *policy, const EgressRules *rules, Ports *ports) {
    EACH_OF(*rules, rule) {
        Destination reached;
        AUTO(Error) err =
            destination_parse(egress_policy_known_address(policy, rule->host) ?: rule->host, 0, &reached);
        if (err || !rule->reaches_private || !destination_is_loopback(&reached) ||
            egress_rules_include(&policy->deny, rule))
            continue;
        if (rule->port) {
            ports_add_once(ports, (int)rule->port);
        } else if (rules != &policy->toolset_hosts) {
            ports_add_once(ports, HTTP_PORT);
            ports_add_once(ports, HTTPS_PORT);
        }
    }
}

Ports host_network_loopback_ports(const EgressPolicy *policy) {
    Ports ports = {0};
    add_loopback_ports(policy, &policy->allow, &ports);
    add_loopback_ports(policy, &policy->mirrors, &ports);
    add_loopback_ports(policy, &policy->toolset_hosts, &ports);
    EACH_OF(policy->credentials, credential)
        add_loopback_ports(policy, &credential->hosts, &ports);
    return ports;
}
