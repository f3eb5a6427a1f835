/* A policy in the file's own words, for a person who compares two. */
#include "lib/base/redact.h"
#include "lib/net/address.h"
#include "swarmctl/agentfile/network/network.h"

static void add_rule(TextList *lines, const char *words, const EgressRule *rule) {
    AUTO(char) host = egress_rule_text(rule);
    AUTO(char) line = xformat("%s %s", words, host);
    AUTO(json_t) safe = redact_text(line);
    text_list_add(lines, json_string_value(safe));
}

static const Credential *find_credential(const EgressPolicy *policy, const char *variable) {
    EACH_OF(policy->credentials, credential)
        if (text_is(credential->variable, variable))
            return credential;
    return NULL;
}

static void add_credentials_beyond(TextList *lines, const EgressPolicy *policy, const EgressPolicy *bound) {
    EACH_OF(policy->credentials, credential) {
        const Credential *held = find_credential(bound, credential->variable);
        AUTO(char) words = xformat("credential %s for", credential->variable);
        EACH_OF(credential->hosts, host)
            if (!credential->is_mirror && !(held && egress_rules_include(&held->hosts, host)))
                add_rule(lines, words, host);
    }
}

static bool is_allowed(const EgressPolicy *bound, const EgressRule *rule) {
    bool is_listed = egress_rules_include(&bound->allow, rule);
    EACH_OF(bound->credentials, credential)
        is_listed = is_listed || egress_rules_include(&credential->hosts, rule);
    return is_listed || bound->is_direct || (bound->allows_public && !rule->reaches_private);
}

static void add_allowed_beyond(TextList *lines, const EgressPolicy *policy, const EgressPolicy *bound) {
    if (policy->is_direct && !bound->is_direct)
        text_list_add(lines, "direct");
    if (policy->allows_public && !bound->allows_public && !bound->is_direct)
        text_list_add(lines, "allow public");
    else if (policy->allows_packages && !bound->allows_packages && !bound->is_direct)
        text_list_add(lines, "allow packages");
    EACH_OF(policy->allow, rule)
        if (!is_allowed(bound, rule))
            add_rule(lines, "allow", rule);
    if (policy->asks && !bound->asks && !bound->allows_public && !bound->is_direct)
        text_list_add(lines, "otherwise ask");
    add_credentials_beyond(lines, policy, bound);
}

TextList network_describe(const EgressPolicy *policy) {
    TextList lines = {.items = xalloc(0)};
    add_allowed_beyond(&lines, policy, &(EgressPolicy){0});
    EACH_OF(policy->deny, rule)
        add_rule(&lines, "deny", rule);
    EACH_OF(policy->ports, published) {
        AUTO(char) line = xformat("port %d", (int)published->port);
        text_list_add(&lines, line);
    }
    return lines;
}

/* Whether some host that `denied` covers may be open. An address may lie behind any name. */
static bool may_reach(const EgressPolicy *policy, const EgressRule *denied) {
    bool is_address = strchr(denied->host, '/') || address_is_range(denied->host);
    if (policy->is_direct || policy->allows_public || policy->allows_packages || policy->asks ||
        policy->credentials.count || (is_address && policy->allow.count))
        return true;
    EACH_OF(policy->allow, rule) {
        EgressRule allowed_host = {.host = rule->host}, denied_host = {.host = denied->host};
        if (egress_rules_include(&(EgressRules){&allowed_host, 1}, &denied_host) ||
            egress_rules_include(&(EgressRules){&denied_host, 1}, &allowed_host))
            return true;
    }
    return false;
}

TextList network_excess(const EgressPolicy *policy, const EgressPolicy *bound) {
    TextList lines = {0};
    add_allowed_beyond(&lines, policy, bound);
    EACH_OF(bound->deny, rule)
        if (!egress_rules_include(&policy->deny, rule) && may_reach(policy, rule))
            add_rule(&lines, "no denial of", rule);
    return lines;
}
