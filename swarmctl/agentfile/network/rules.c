/* The hosts that a file names, as rules, and the grants that they need. */
#include "lib/spec/rows.h"
#include "swarmctl/agentfile/grants/grants.h"
#include "swarmctl/agentfile/network/network.h"

#include "lib/net/address.h"
#include "lib/net/url.h"

static bool parse_or_report(Loader *loader, const json_t *entry, const char *text, EgressRule *rule) {
    AUTO(Error) err = egress_rule_parse(text, rule);
    if (!err)
        return true;
    AUTO_BUF shown = {0};
    text_add_excerpt(&shown, origin_of(loader, entry).masked ?: json_string_value(entry), 80);
    Problem *problem = report_value(loader, PROBLEM_ERROR, entry, "\"%s\" cannot be listed: %s",
                                    buf_text(&shown), err->message);
    Destination meant;
    AUTO(char) url = xformat("%s%s", strstr(text, "://") ? "" : "https://", text);
    AUTO(Error) no_url = destination_of_url(url, &meant);
    if (!no_url && !destination_is_address(&meant) && !origin_of(loader, entry).masked)
        problem_hint(problem, "write %s", egress_allow_entry(&meant).text);
    return false;
}

bool network_rule_read(Loader *loader, const json_t *entry, EgressRule *rule) {
    const char *text = json_string_value(entry);
    if (!words_have("public packages none direct", text) && strcasecmp(text, "public") != 0 &&
        strcasecmp(text, "packages") != 0)
        return parse_or_report(loader, entry, text, rule);
    problem_hint(report_value(loader, PROBLEM_ERROR, entry, "\"%s\" is no host", text),
                 "`public` and `packages` go under allow; `none` and `direct` stand alone after network:");
    return false;
}

char *network_rule_shown(Loader *loader, const json_t *entry, const EgressRule *rule) {
    bool has_variables = origin_of(loader, entry).users && !strchr(rule->host, '/');
    return has_variables ? grants_host(loader, entry) : egress_rule_text(rule);
}

char *network_name_key(const EgressRule *rule, bool is_toolsets) {
    return xformat("%s %s %d", is_toolsets ? "toolset" : "tools", rule->host, (int)rule->port);
}

static void add_name(Loader *loader, const EgressRule *rule, bool is_toolsets, const char *shown) {
    AUTO(char) key = network_name_key(rule, is_toolsets);
    if (jget(loader->names, key) || url_host_is_address(rule->host) || strchr(rule->host, ':'))
        return;
    AUTO(char) message = xformat("%s %s, which leads to a private address",
                                 is_toolsets ? "connects to" : "lets its tools reach", shown);
    jset(loader->names, key,
         json_pack("{ss so}", "host", rule->host, "grant",
                   grant_new("address", shown, is_toolsets ? "" : "tools", message)));
}

static void warn_if_slip(Loader *loader, const json_t *entry, const EgressRule *rule) {
    AUTO(json_t) presets = json_pack("[ss]", "packages", "public");
    const char *preset = rule->port || strchr(rule->host, '.') ? NULL : text_closest(rule->host, presets);
    if (preset)
        problem_hint(report_value(loader, PROBLEM_WARNING, entry, "\"%s\" is taken for a host", rule->host),
                     "did you mean \"%s\"?", preset);
}

/* The host's loopback is reached through a relay for each port. */
static bool check_has_port(Loader *loader, const json_t *entry, const EgressRule *rule) {
    AUTO(char) start = xstrndup(rule->host, strcspn(rule->host, "/"));
    Destination first;
    AUTO(Error) is_wildcard = destination_parse(start, 0, &first);
    if (is_wildcard || rule->port || !destination_is_loopback(&first))
        return true;
    problem_hint(report_value(loader, PROBLEM_ERROR, entry, "the host's loopback is listed port by port"),
                 "write localhost:PORT");
    return false;
}

bool network_rule_allow(Loader *loader, const json_t *entry, EgressRule *rule) {
    if (!network_rule_read(loader, entry, rule))
        return false;
    if (!check_has_port(loader, entry, rule)) {
        free(MOVE(rule->host));
        return false;
    }
    warn_if_slip(loader, entry, rule);
    AUTO(char) shown = network_rule_shown(loader, entry, rule);
    bool is_range = strchr(rule->host, '/');
    if (*rule->host == '*') {
        if (grants_host_is_private(rule->host))
            problem_hint(report_value(loader, PROBLEM_WARNING, entry,
                                      "%s allows only names that lead to public addresses", shown),
                         "list each private host by its whole name");
    } else if (is_range ? !address_range_is_public(rule->host) : grants_host_is_private(rule->host)) {
        rule->reaches_private = true;
        grants_add(loader, "address", shown, "tools", "lets its tools reach the private address%s %s",
                   is_range ? "es" : "", shown);
    } else if (!is_range) {
        add_name(loader, rule, false, shown);
    }
    return true;
}

void network_add_toolset_hosts(Loader *loader, const json_t *toolset, json_t *seen, EgressPolicy *policy) {
    AUTO(json_t) urls = toolset_urls(toolset);
    EACH_ITEM(urls, url) {
        Destination destination;
        if (!grants_url_destination(url, &destination))
            continue;
        /* grants_add_url() has asked for both. */
        AUTO(char) variable = grants_address_variable(loader, url);
        EgressRule rule = {destination.host, destination.port,
                           variable || grants_host_is_private(destination.host)};
        AUTO(char) key = xformat("%s %d", destination_text(&destination).text, rule.reaches_private);
        if (jget(seen, key))
            continue;
        jset(seen, key, json_true());
        AUTO(char) shown = rule.reaches_private ? NULL : grants_host(loader, url);
        if (shown)
            add_name(loader, &rule, true, shown);
        rows_copy(&egress_rule_table, &rule, LIST_ADD(policy->toolset_hosts));
    }
}

/* For Docker Agent, example.com covers the names below it as well, and .example.com only those. */
static void add_domain(Loader *loader, const json_t *entry, json_t *rules) {
    const char *written = json_string_value(entry);
    AUTO(char) text = xformat("%s%s", *written == '.' ? "*" : "", written);
    EgressRule rule = {0};
    if (!parse_or_report(loader, entry, text, &rule))
        return;
    AUTO(char) host = rule.host;
    if (rule.port)
        report_value(loader, PROBLEM_ERROR, entry, "a domain has no port");
    json_array_append_new(rules, rows_write(&egress_rule_table, &rule));
    if (egress_rule_is_exact(&rule) && !address_is_range(host))
        json_array_append_new(rules, json_pack("{ss+}", "host", "*.", host));
}

void network_translate_domains(Loader *loader, json_t *toolset) {
    static const char *const keys[] = {"allowed_domains", "blocked_domains"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        if (!jget(toolset, keys[i]))
            continue;
        json_t *rules = json_array();
        EACH_ITEM(jget(toolset, keys[i]), entry)
            add_domain(loader, entry, rules);
        jset(toolset, keys[i], rules);
    }
}
