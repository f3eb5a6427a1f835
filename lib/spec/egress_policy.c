#include "lib/spec/egress_policy.h"

#include "lib/net/address.h"
#include "lib/spec/registries.h"
#include "lib/spec/rows.h"

/* Rules. */

static Error *parse_range(const char *text, EgressRule *out) {
    if (!address_is_range(text))
        return error_new(ERR_INVALID, "a host has no path, and a range is written 10.0.0.0/8, with no port");
    *out = (EgressRule){.host = xstrdup(text)};
    return NULL;
}

Error *egress_rule_parse(const char *text, EgressRule *out) {
    if (strstr(text, "://"))
        return error_new(ERR_INVALID, "it is a URL, where a host or host:port is wanted");
    if (strchr(text, '/'))
        return parse_range(text, out);
    const char *suffix = text_after(text, "*.");
    if (strchr(suffix ?: text, '*') || *text == '.')
        return error_new(ERR_INVALID, "a wildcard is written *.example.com, and any public host is `public`");
    Destination parsed;
    Error *err = destination_parse(suffix ?: text, 0, &parsed);
    if (err)
        return err;
    if (suffix && destination_is_address(&parsed))
        return error_new(ERR_INVALID, "a wildcard covers names; a range is written 10.0.0.0/8");
    *out = (EgressRule){.host = xformat("%s%s", suffix ? "*." : "", parsed.host), .port = parsed.port};
    return NULL;
}

char *egress_rule_text(const EgressRule *rule) {
    if (!rule->port)
        return xstrdup(rule->host);
    return xformat(strchr(rule->host, ':') ? "[%s]:%d" : "%s:%d", rule->host, (int)rule->port);
}

bool egress_rule_is_exact(const EgressRule *rule) {
    return !strpbrk(rule->host, "*/");
}

static bool is_localhost(const char *host) {
    return text_is(host, "localhost") || text_is(host, "127.0.0.1") || text_is(host, "::1");
}

bool egress_rule_covers(const EgressRule *rule, const Destination *destination) {
    const char *host = destination->host;
    if (rule->port && rule->port != destination->port)
        return false;
    if (*rule->host == '*')
        return text_ends_with(host, rule->host + 1);
    if (strchr(rule->host, '/'))
        return address_is_within(text_is(host, "localhost") ? "127.0.0.1" : host, rule->host);
    return text_is(rule->host, host) || (is_localhost(rule->host) && is_localhost(host));
}

const EgressRule *egress_rules_find(const EgressRules *rules, const Destination *destination) {
    const EgressRule *found = NULL;
    EACH_OF(*rules, rule)
        if ((!found || rule->reaches_private) && egress_rule_covers(rule, destination))
            found = rule;
    return found;
}

bool egress_rules_include(const EgressRules *rules, const EgressRule *rule) {
    /* Taken for a name, "*.a.example" is covered by just the wildcards that cover all it stands for. */
    Destination whole = {.port = (int)rule->port};
    snprintf(whole.host, sizeof whole.host, "%s", rule->host);
    EACH_OF(*rules, wider)
        if (strchr(rule->host, '/') ? !wider->port && address_range_is_within(rule->host, wider->host)
                                    : egress_rule_covers(wider, &whole))
            return true;
    return false;
}

/* The spec's form. */

static Error *rule_finish(void *self) {
    const EgressRule *rule = self;
    EgressRule parsed = {0};
    AUTO(Error) err = egress_rule_parse(rule->host, &parsed);
    AUTO(char) canonical = parsed.host;
    if (!text_is(canonical, rule->host))
        return error_new(ERR_INVALID, "needs a host, a *.suffix or a range, in its canonical form");
    if (rule->reaches_private && *rule->host == '*')
        return error_new(ERR_INVALID, "is a wildcard, which cannot reach private addresses");
    return NULL;
}

const RowTable egress_rule_table = {
    "Egress rule", sizeof(EgressRule),
    ROWS(ROW_TEXT(EgressRule, host, "A name in lower case, `*.suffix`, an address or a range.",
                  .required = true),
         ROW_INT(EgressRule, port, "Default: any.", .max = PORT_MAX),
         ROW_FLAG(EgressRule, reaches_private, "It may lead to a private address.")),
    .finish = rule_finish};

static Error *credential_finish(void *self) {
    const Credential *credential = self;
    bool is_whole = *credential->value && *credential->placeholder;
    return is_whole ? NULL : error_new(ERR_INVALID, "needs a value and a placeholder that are not empty");
}

const RowTable credential_table = {
    "Credential", sizeof(Credential),
    ROWS(ROW_TEXT(Credential, variable, "The variable or setting that it came from.", .required = true),
         ROW_TEXT(Credential, value, "The secret.", .required = true),
         ROW_TEXT(Credential, placeholder, "What tools have in its place.", .required = true),
         ROW_LIST(Credential, hosts, egress_rule_table, "Where it goes. These are allowed too."),
         ROW_FLAG(Credential, is_mirror, "It is a mirror's password, and only for requests that read.")),
    .finish = credential_finish};

static ROW_TABLE(port_table, PublishedPort, "Published port",
                 ROW_INT(PublishedPort, port, "The same for tools and on the host's loopback.",
                         .required = true, .min = 1, .max = PORT_MAX),
                 ROW_TEXT(PublishedPort, listen, "The address and port where the daemon listens for it."));

ROW_TABLE(egress_policy_table, EgressPolicy, "Egress policy",
          ROW_FLAG(EgressPolicy, is_direct, "Tools have the runtime's own network, and no proxy."),
          ROW_FLAG(EgressPolicy, allows_public, "Any public host is allowed."),
          ROW_FLAG(EgressPolicy, allows_packages, "The usual registries are allowed, wherever they lead."),
          ROW_FLAG(EgressPolicy, asks, "A person is asked about a host that is not listed."),
          ROW_FLAG(EgressPolicy, is_stated, "The agentfile states `network`."),
          ROW_LIST(EgressPolicy, allow, egress_rule_table, "The file's list, less the presets."),
          ROW_LIST(EgressPolicy, mirrors, egress_rule_table, "Those in the user's own settings."),
          ROW_TEXT(EgressPolicy, mirror_authorities, "PEM: the private CAs that those settings name."),
          ROW_LIST(EgressPolicy, deny, egress_rule_table, "It wins over all else."),
          ROW_LIST(EgressPolicy, toolset_hosts, egress_rule_table,
                   "The hosts of toolsets' own URLs, which only those toolsets may reach."),
          ROW_LIST(EgressPolicy, credentials, credential_table, "Secrets that tools use and do not hold."),
          ROW_LIST(EgressPolicy, ports, port_table, "Servers that tools start."),
          ROW_TEXT_MAP(EgressPolicy, variables, "For tools' programs: placeholders and mirror settings."),
          ROW_TEXT_MAP(EgressPolicy, files,
                       "Mirror settings as files: a variable for the path, or `~/PATH`, to the content."),
          ROW_TEXTS(EgressPolicy, host_addresses, "The host's own public addresses, which count as private."),
          ROW_TEXT_MAP(EgressPolicy, known_hosts, "Names from the host's hosts file, each to its address."));

/* Judging. */

static bool is_public(const EgressPolicy *policy, const char *address) {
    EACH_OF(policy->host_addresses, own)
        if (address_is_within(address, *own))
            return false;
    return address_is_public(address);
}

static bool is_plainly_private(const EgressPolicy *policy, const Destination *destination) {
    return destination_is_loopback(destination) ||
           (destination_is_address(destination) && !is_public(policy, destination->host));
}

static const EgressRule *find_allowing(const EgressPolicy *policy, const Destination *destination) {
    const EgressRule *found =
        egress_rules_find(&policy->mirrors, destination) ?: egress_rules_find(&policy->allow, destination);
    EACH_OF(policy->credentials, credential)
        if (!found || !found->reaches_private)
            found = egress_rules_find(&credential->hosts, destination) ?: found;
    return found;
}

EgressVerdict egress_policy_judge(const EgressPolicy *policy, const Destination *destination) {
    if (egress_rules_find(&policy->deny, destination))
        return EGRESS_DENIED;
    const EgressRule *rule = find_allowing(policy, destination);
    if ((rule && rule->reaches_private) || (policy->allows_packages && registries_have(destination)))
        return EGRESS_ANY;
    if (policy->is_direct)
        return EGRESS_PUBLIC;
    if (is_plainly_private(policy, destination))
        return EGRESS_UNLISTED;
    if (rule || policy->allows_public)
        return EGRESS_PUBLIC;
    return policy->asks ? EGRESS_ASK : EGRESS_UNLISTED;
}

EgressVerdict egress_policy_judge_given(const EgressPolicy *policy, const Destination *destination) {
    EgressVerdict verdict = egress_policy_judge(policy, destination);
    if (verdict == EGRESS_DENIED || verdict == EGRESS_ANY)
        return verdict;
    const EgressRule *rule = egress_rules_find(&policy->toolset_hosts, destination);
    return rule && rule->reaches_private ? EGRESS_ANY : EGRESS_PUBLIC;
}

bool egress_policy_denies_address(const EgressPolicy *policy, const char *address, int port) {
    Destination reached;
    AUTO(Error) err = destination_parse(address, port, &reached);
    return err || egress_rules_find(&policy->deny, &reached);
}

bool egress_policy_admits(const EgressPolicy *policy, EgressVerdict verdict, const char *address, int port) {
    bool fits = verdict == EGRESS_ANY || (verdict == EGRESS_PUBLIC && is_public(policy, address));
    return fits && !egress_policy_denies_address(policy, address, port);
}

/* Other questions. */

CredentialList egress_policy_credentials(const EgressPolicy *policy, const Destination *destination) {
    CredentialList found = {0};
    EACH_OF(policy->credentials, credential)
        if (egress_rules_find(&credential->hosts, destination))
            *LIST_ADD(found) = credential;
    return found;
}

const char *egress_policy_known_address(const EgressPolicy *policy, const char *host) {
    const NamedText *known = MAP_FIND(policy->known_hosts, host);
    return known ? known->text : NULL;
}

DestinationText egress_allow_entry(const Destination *destination) {
    Destination entry = *destination;
    bool could_be_preset = !strpbrk(entry.host, ".:");
    if ((entry.port == 80 || entry.port == 443) && !destination_is_loopback(&entry) && !could_be_preset)
        entry.port = 0;
    return destination_text(&entry);
}
