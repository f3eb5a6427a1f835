#include "swarmctl/swarm/tls.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"
#include "swarmctl/runtime/certificate.h"

const char *tls_authority(const json_t *pool) {
    return jstr(jget(jget(pool, "tls"), "authority"), "certificate");
}

static void add_this_machine(json_t *names, const char *host) {
    char text[HOST_NAME_MAX + 1] = "localhost";
    json_array_append_new(names, json_text(text));
    if (gethostname(text, sizeof text) == 0)
        json_array_append_new(names, json_text(text));
    struct ifaddrs *all = NULL;
    if (text_is(host, "0.0.0.0"))
        getifaddrs(&all);
    else
        json_array_append_new(names, json_text(host));
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET)
            json_array_append_new(
                names, json_text(inet_ntop(AF_INET, &((struct sockaddr_in *)one->ifa_addr)->sin_addr, text,
                                           sizeof text)));
    freeifaddrs(all);
}

/* What the swarm's own callers ask for. */
static json_t *inner_names(const json_t *agent, bool is_entry) {
    AUTO(char) host = url_part(jstr(agent, "url"), CURLUPART_HOST);
    json_t *names = is_entry ? json_pack("[s]", FRONT_DOOR_NAME) : json_array();
    if (!url_host_is_address(host))
        json_array_append_new(names, json_textn(host, strcspn(host, ".")));
    return names;
}

static Error *issue(const json_t *plan, json_t *store, const char *name, const json_t *inner) {
    bool is_entry = jstr_is(plan, "entry", name);
    AUTO(json_t) purpose = json_pack("[O, O*]", inner, is_entry ? jget(plan, "host") : NULL);
    if (json_equal(purpose, jget(jget(jget(store, "agents"), name), "purpose")))
        return NULL;
    AUTO(json_t) names = json_copy((json_t *)inner);
    if (is_entry && jget(plan, "front_names"))
        json_array_extend(names, jget(plan, "front_names"));
    else if (is_entry)
        add_this_machine(names, jstr(plan, "host"));
    json_t *issued = NULL;
    Error *err = certificate_issue(jget(store, "authority"), names, &issued);
    if (err)
        return err;
    json_object_set(issued, "purpose", purpose);
    jset(jget(store, "agents"), name, issued);
    return NULL;
}

static Error *add_users_certificate(const json_t *options, json_t *tls) {
    AUTO_BUF certificate = {0};
    AUTO_BUF key = {0};
    if (!jstr(options, "tls_cert"))
        return NULL;
    Error *err = file_read(jstr(options, "tls_cert"), 64 * KIB, &certificate)
                     ?: file_read(jstr(options, "tls_key"), 64 * KIB, &key);
    if (!err)
        jset(tls, "public",
             json_pack("{s:o, s:o}", "certificate", json_text(buf_text(&certificate)), "key",
                       json_text(buf_text(&key))));
    return err;
}

static Error *secure(const json_t *plan, json_t *pool, const char *name, json_t *agent) {
    json_t *authority = NULL;
    Error *err = tls_authority(pool) ? NULL : certificate_new_authority(jstr(pool, "swarm"), &authority);
    if (authority)
        jset(pool, "tls", json_pack("{s:o, s:{}}", "authority", authority, "agents"));
    bool is_entry = jstr_is(plan, "entry", name);
    AUTO(json_t) names = inner_names(agent, is_entry);
    err = err ?: issue(plan, jget(pool, "tls"), name, names);
    if (err)
        return err;
    const json_t *issued = jget(jget(jget(pool, "tls"), "agents"), name);
    json_t *tls = json_pack("{s:O, s:O, s:O}", "certificate", jget(issued, "certificate"), "key",
                            jget(issued, "key"), "names", names);
    jset(agent, "tls", tls);
    err = is_entry ? add_users_certificate(jget(pool, "options"), tls) : NULL;
    AUTO(char) text = json_compact(tls);
    jset(jget(agent, "shape"), "tls",
         json_string(id_hash_text(text).text)); /* a daemon reads it only at start */
    return err;
}

Error *tls_plan(json_t *plan, json_t *pool) {
    Error *err = NULL;
    EACH_MEMBER(jget(plan, "agents"), name, agent)
        if (!err && text_after(jstr(agent, "url"), "https:"))
            err = secure(plan, pool, name, agent);
    if (!err && jstr(jget(pool, "options"), "tls_cert") &&
        !jget(jget(jget(plan, "agents"), jstr(plan, "entry")), "tls"))
        err = error_remedy(error_new(ERR_INVALID, "--tls-cert is for a front door beyond loopback"),
                           "add --host 0.0.0.0");
    return err;
}
