#include "swarmctl/agentfile/network/network.h"

#include "lib/spec/git_credentials.h"
#include "lib/spec/rows.h"
#include "lib/spec/spec.h"
#include "swarmctl/agentfile/grants/grants.h"
#include "swarmctl/agentfile/network/mirrors.h"
#include "swarmctl/sandbox/sandbox.h"

static void policy_clear(EgressPolicy *policy) {
    rows_clear(&egress_policy_table, policy);
}
#define AUTO_POLICY __attribute__((cleanup(policy_clear))) EgressPolicy

/* Of JSON that this file wrote. */
static EgressPolicy policy_read(const json_t *json) {
    EgressPolicy policy = {0};
    error_free(rows_read(&egress_policy_table, json, &policy));
    return policy;
}

/* Docker Agent's sandbox reaches the registries and what is listed. Without it, nothing is closed. */
json_t *network_of_file(const json_t *file) {
    const json_t *runtime = jget(file, "runtime");
    json_t *listed = jget(runtime, "network_allowlist");
    if (jget(file, "network") || (!jbool(runtime, "sandbox") && !listed))
        return json_incref(jget(file, "network"));
    json_t *allow = json_pack("[s]", jbool(runtime, "sandbox") ? "packages" : "public");
    (json_is_array(listed) ? json_array_extend : json_array_append)(allow, listed);
    return json_pack("{so}", "allow", allow);
}

static void read_lists(Loader *loader, const json_t *network, EgressPolicy *policy) {
    EgressRule rule = {0};
    EACH_ITEM(jget(network, "deny"), entry)
        if (network_rule_read(loader, entry, &rule))
            *LIST_ADD(policy->deny) = rule;
    EACH_ITEM(jget(network, "allow"), entry)
        if (!strcasecmp(json_string_value(entry), "public"))
            policy->allows_public = true;
        else if (!strcasecmp(json_string_value(entry), "packages"))
            policy->allows_packages = true;
        else if (network_rule_allow(loader, entry, &rule))
            *LIST_ADD(policy->allow) = rule;
    if (policy->deny.count && !jget(network, "allow") && !jget(network, "otherwise"))
        problem_hint(report_key(loader, PROBLEM_WARNING, jget(network, "deny"),
                                "this network allows only what it lists, and has no \"allow\""),
                     "for all other public hosts, add \"allow: [public]\"");
}

/* `network` is checked, or NULL for the default. The caller owns the result. */
static json_t *policy_of(Loader *loader, const json_t *network) {
    const char *word = network ? json_string_value(network) : "public";
    AUTO_POLICY policy = {.is_stated = network != NULL,
                          .is_direct = text_is(word, "direct"),
                          .allows_public = text_is(word, "public"),
                          .asks = jstr_is(network, "otherwise", "ask")};
    if (policy.is_direct)
        grants_add(loader, "address", "*", "direct",
                   "lets its tools reach any address with no proxy, private ones included");
    read_lists(loader, network, &policy);
    network_add_credentials(loader, jget(network, "credentials"), &policy);
    policy.allows_packages |= policy.allows_public;
    return rows_write(&egress_policy_table, &policy);
}

/* `taken` maps each port so far to its agent. */
static void add_ports(Loader *loader, const char *name, const json_t *ports, json_t *taken, json_t *egress) {
    AUTO_POLICY policy = policy_read(egress);
    EACH_ITEM(ports, entry) {
        int port = (int)json_integer_value(entry);
        AUTO(char) key = xformat("%d", port);
        const EgressRule *listed = egress_rules_find(&policy.allow, &(Destination){"localhost", port});
        if (jget(taken, key))
            problem_hint(report_value(loader, PROBLEM_ERROR, entry, "port %d is listed already, by \"%s\"",
                                      port, jstr(taken, key)),
                         "all agents share the host's loopback, so each needs ports of its own");
        else if (port == AGENT_PORT)
            report_value(loader, PROBLEM_ERROR, entry, "port %d is the one that agents listen on", port);
        else if (listed && listed->port)
            report_value(loader, PROBLEM_ERROR, entry,
                         "port %d cannot be both the tools' own and the host's localhost:%d", port, port);
        jset(taken, key, json_string(name));
        json_array_append_new(member_or_new(egress, "ports", json_array), json_pack("{si}", "port", port));
    }
}

void network_build(Loader *loader, json_t *agents) {
    const json_t *runtime = jget(loader->file, "runtime");
    if (jbool(runtime, "sandbox") || jget(runtime, "network_allowlist"))
        report_conflict(loader, jget(loader->file, "network"), "network", runtime, "runtime");
    AUTO(json_t) network = network_of_file(loader->file);
    loader->egress = policy_of(loader, network);
    AUTO(json_t) taken = json_object();
    EACH_MEMBER(agents, name, built) {
        const json_t *agent = jget(loader->agents, name), *own = jget(agent, "network");
        json_t *egress = own ? policy_of(loader, own) : json_copy(loader->egress);
        jset(built, "egress", egress);
        if (jget(agent, "ports"))
            add_ports(loader, name, jget(agent, "ports"), taken, egress);
    }
}

void network_resolve(Loader *loader, json_t *agents) {
    AUTO_POLICY mirrors = {0};
    bool has_looked = false;
    EACH_MEMBER(agents, name, built) {
        AUTO_POLICY policy = policy_read(jget(built, "egress"));
        AUTO(json_t) seen = json_object();
        EACH_ITEM(jget(jget(built, "settings"), "toolsets"), toolset)
            network_add_toolset_hosts(loader, toolset, seen, &policy);
        if (loader->deploying && policy.allows_packages && sandbox_needs_folders(built)) {
            if (!has_looked)
                mirrors_find(loader, &mirrors);
            has_looked = true;
            mirrors_merge(&mirrors, &policy);
        }
        git_credentials_add_variables(&policy);
        jset(built, "egress", rows_write(&egress_policy_table, &policy));
    }
}

json_t *network_excesses(const Loader *loader, const json_t *agents) {
    json_t *excesses = json_object();
    AUTO_POLICY bound = policy_read(loader->egress);
    EACH_MEMBER(agents, name, built) {
        if (!jget(jget(loader->agents, name), "network"))
            continue;
        AUTO_POLICY policy = policy_read(jget(built, "egress"));
        AUTO_TEXTS excess = network_excess(&policy, &bound);
        if (excess.count)
            jset(excesses, name, text_list_to_json(&excess));
    }
    return excesses;
}
