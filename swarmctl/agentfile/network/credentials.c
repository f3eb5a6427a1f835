/* `network.credentials`: variables that tools use through a placeholder. */
#include <ctype.h>

#include "lib/base/id.h"
#include "lib/base/redact.h"
#include "swarmctl/agentfile/grants/grants.h"
#include "swarmctl/agentfile/models/providers.h"
#include "swarmctl/agentfile/network/network.h"
#include "swarmctl/agentfile/yaml/source.h"

void network_set_text(TextMap *map, const char *name, const char *text) {
    NamedText *entry = MAP_FIND(*map, name) ?: LIST_ADD(*map);
    entry->name = entry->name ?: xstrdup(name);
    text_set(&entry->text, text);
}

Credential *network_add_credential(EgressPolicy *policy, const char *name, const char *value) {
    Credential *credential = LIST_ADD(policy->credentials);
    *credential = (Credential){.variable = xstrdup(name),
                               .value = xstrdup(value),
                               .placeholder = xformat(PLACEHOLDER_PREFIX "%s", id_hash_text(name).text)};
    redact_add_secret(value);
    return credential;
}

/* A placeholder in one of these would break every program, or send it past the proxy. */
static bool is_setting(const char *name) {
    const char *ending = strrchr(name, '_');
    return words_have("PATH HOME USER SHELL PWD TMPDIR LANG TERM SSL_CERT_FILE", name) ||
           (ending && !strcasecmp(ending, "_proxy")) || text_after(name, "LD_") ||
           text_after(name, "AGENTFILE_");
}

bool network_is_header_text(const char *text) {
    for (const char *at = text ?: ""; *at; at++)
        if (iscntrl((unsigned char)*at))
            return false;
    return !text_is_blank(text) && text_is_utf8(text, strlen(text));
}

/* NULL if it has none that can be used. The caller frees the text. */
static char *value_of(Loader *loader, const char *name, const json_t *hosts) {
    const char *given = env_get(loader->env, name);
    AUTO(char) value = given ? source_trim(given, strlen(given)) : NULL;
    if (provider_takes_key(name))
        problem_hint(report_key(loader, PROBLEM_ERROR, hosts,
                                "%s is a model provider's key, which tools could spend past every limit",
                                name),
                     "give the tools a key of their own, in a variable with another name");
    else if (is_setting(name))
        report_key(loader, PROBLEM_ERROR, hosts, "%s is a setting that programs need, and no credential",
                   name);
    else if (text_is_blank(value))
        problem_hint(report_key(loader, loader->deploying ? PROBLEM_ERROR : PROBLEM_WARNING, hosts,
                                "the variable %s is not set", name),
                     "set it in the environment or in ~/.agentfile/env");
    else if (!network_is_header_text(value))
        report_key(loader, PROBLEM_ERROR, hosts, "%s cannot go in a header, as it is not one line of text",
                   name);
    else
        return MOVE(value);
    return NULL;
}

static void add_grants(Loader *loader, const char *name, const char *host) {
    AUTO(json_t) names = json_object();
    AUTO(char) scope = xformat("credential for %s", host);
    env_note_users(loader->env, name, names);
    EACH_MEMBER(names, variable, unused)
        grants_add(loader, "variable", variable, scope, "lets its tools send %s to %s", variable, host);
}

static void add_host(Loader *loader, const char *name, const json_t *entry, const EgressRules *denied,
                     EgressRules *hosts) {
    EgressRule rule = {0};
    if (!network_rule_allow(loader, entry, &rule))
        return;
    *LIST_ADD(*hosts) = rule;
    AUTO(char) shown = network_rule_shown(loader, entry, &rule);
    if (strchr(rule.host, '/'))
        report_value(loader, PROBLEM_ERROR, entry, "a credential goes to hosts, and not to a range");
    else if (egress_rules_include(denied, &rule))
        problem_hint(report_value(loader, PROBLEM_ERROR, entry, "%s is for %s, which is denied", name, shown),
                     "deny wins, so take the host out of one of the lists");
    add_grants(loader, name, shown);
}

void network_add_credentials(Loader *loader, const json_t *credentials, EgressPolicy *policy) {
    EACH_MEMBER(credentials, name, listed) {
        if (!json_array_size(listed))
            report_key(loader, PROBLEM_ERROR, listed, "%s needs the hosts that it may go to", name);
        EgressRules hosts = {0};
        EACH_ITEM(listed, entry)
            add_host(loader, name, entry, &policy->deny, &hosts);
        /* One that has no value is never deployed, but its hosts still count for `agent import`. */
        AUTO(char) value = value_of(loader, name, listed);
        Credential *credential = network_add_credential(policy, name, value ?: "unset");
        credential->hosts = hosts;
        network_set_text(&policy->variables, name, credential->placeholder);
    }
}
