/* Remote A2A agents: those with a `url`, and URLs that stand for an agent in a list of links. */
#include <ctype.h>
#include <curl/curl.h>

#include "lib/base/redact.h"
#include "lib/net/url.h"
#include "swarmctl/agentfile/loader.h"

/* The last part of its path that says something, or else its host. */
static char *name_in(const char *url) {
    AUTO(char) path = url_part(url, CURLUPART_PATH) ?: xstrdup("");
    AUTO(char) host = url_part(url, CURLUPART_HOST) ?: xstrdup("");
    const char *last = host;
    for (char *rest = path, *part; (part = strsep(&rest, "/"));)
        if (isalpha((unsigned char)*part) && !text_is(part, "a2a") && !text_ends_with(part, ".json"))
            last = part;
    /* A name is shown everywhere, and a part of the URL may be a key. */
    char *name = xformat(
        "%.40s", isalpha((unsigned char)*last) && !redact_finds(last, strlen(last)) ? last : "remote");
    for (char *at = name; *at; at++)
        *at = isalnum((unsigned char)*at) || *at == '_' ? *at : '-';
    return name;
}

json_t *remote_enrol(Loader *loader, json_t *link) {
    const char *url = json_string_value(link), *fault = check_url(url);
    if (fault)
        report_value(loader, PROBLEM_ERROR, link, "a remote agent's address %s", fault);
    AUTO(char) stem = name_in(url);
    for (unsigned number = 1;; number++) {
        AUTO(char) name = number == 1 ? xstrdup(stem) : xformat("%s-%u", stem, number);
        if (!jget(loader->agents, name))
            jset(loader->agents, name, json_pack("{sO sb}", "url", link, "unnamed", true));
        if (jstr_is(jget(loader->agents, name), "url", url)) {
            Origin origin = origin_of(loader, link);
            json_t *named = json_string(name);
            origin_add(loader, (Origin){.value = named, .key = origin.key, .at = origin.at});
            return named;
        }
    }
}

void remote_check(Loader *loader, const char *name, const json_t *agent) {
    const json_t *url = jget(agent, "url");
    if (!url && jget(agent, "headers"))
        report_key(loader, PROBLEM_ERROR, jget(agent, "headers"),
                   "\"headers\" is for a remote agent, which has a url");
    if (url && text_is_blank(json_string_value(url)))
        report_value(loader, PROBLEM_ERROR, url, "the url of \"%s\" is empty", name);
    if (url && text_is(name, loader->entry))
        problem_hint(report_key(loader, PROBLEM_ERROR, url, "the entry agent \"%s\" cannot be remote", name),
                     "add an agent that hands work to it");
    EACH_MEMBER(url ? agent : NULL, key, value)
        if (!words_have("url headers description unnamed", key))
            problem_hint(report_key(loader, PROBLEM_ERROR, value,
                                    "\"%s\" would not reach the remote agent \"%s\"", key, name),
                         "an agent with a url takes only description and headers");
}

json_t *remotes_build(const Loader *loader) {
    json_t *remotes = json_object();
    EACH_MEMBER(loader->agents, name, agent) {
        if (!jget(agent, "url"))
            continue;
        json_t *peer = json_pack("{sb}", "a2a", true), *secrets = json_array();
        copy_members(peer, agent, "url headers description");
        collect_secrets(loader, peer, secrets);
        jset(remotes, name, json_pack("{so so}", "peer", peer, "secrets", secrets));
    }
    return remotes;
}
