#include "swarmctl/swarm/tls.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"
#include "lib/spec/certificate.h"

const char *tls_authority(const Pool *pool) {
    return pool->tls ? pool->tls->authority.certificate : NULL;
}

static void add_this_machine(TextList *names, const char *host) {
    char text[HOST_NAME_MAX + 1] = "localhost";
    text_list_add(names, text);
    if (gethostname(text, sizeof text) == 0)
        text_list_add(names, text);
    struct ifaddrs *all = NULL;
    if (text_is(host, "0.0.0.0"))
        getifaddrs(&all);
    else
        text_list_add(names, host);
    for (const struct ifaddrs *one = all; one; one = one->ifa_next)
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET)
            text_list_add(names, inet_ntop(AF_INET, &((struct sockaddr_in *)one->ifa_addr)->sin_addr, text,
                                           sizeof text));
    freeifaddrs(all);
}

/* What the swarm's own callers ask for. The caller clears them. */
static TextList inner_names(const Workload *workload) {
    AUTO(char) host = url_part(workload->url, CURLUPART_HOST);
    TextList names = {0};
    if (workload->is_entry)
        text_list_add(&names, FRONT_DOOR_NAME);
    if (!url_host_is_address(host))
        *LIST_ADD(names) = xstrndup(host, strcspn(host, "."));
    return names;
}

static Error *issue_if_needed(const Plan *plan, const Workload *workload, const KeyPair *authority,
                              IssuedCertificate *issued) {
    AUTO_TEXTS names = inner_names(workload);
    AUTO(json_t) purpose = json_pack("[o, s*]", text_list_to_json(&names), workload->host);
    if (json_equal(purpose, issued->purpose))
        return NULL;
    if (workload->is_entry && plan->front_names.count)
        text_list_merge(&names, &plan->front_names);
    else if (workload->is_entry)
        add_this_machine(&names, plan->host);
    rows_clear(&key_pair_table, &issued->pair);
    json_decref(issued->purpose);
    issued->purpose = MOVE(purpose);
    return certificate_issue(authority, &names, &issued->pair);
}

static Error *add_users_certificate(const UpOptions *options, json_t *tls) {
    AUTO_BUF certificate = {0};
    AUTO_BUF key = {0};
    if (!options->tls_cert)
        return NULL;
    Error *err =
        file_read(options->tls_cert, 64 * KIB, &certificate) ?: file_read(options->tls_key, 64 * KIB, &key);
    if (!err)
        jset(tls, "public",
             json_pack("{s:o, s:o}", "certificate", json_text(buf_text(&certificate)), "key",
                       json_text(buf_text(&key))));
    return err;
}

static Error *secure(const Plan *plan, Pool *pool, Workload *workload) {
    Error *err = NULL;
    if (!pool->tls) {
        pool->tls = xalloc(sizeof *pool->tls);
        err = certificate_new_authority(pool->swarm, &pool->tls->authority);
    }
    IssuedCertificate *issued = MAP_FIND(pool->tls->agents, workload->name) ?: LIST_ADD(pool->tls->agents);
    text_set(&issued->name, workload->name);
    err = err ?: issue_if_needed(plan, workload, &pool->tls->authority, issued);
    if (err)
        return err;
    AUTO_TEXTS names = inner_names(workload);
    workload->tls = rows_write(&key_pair_table, &issued->pair);
    jset(workload->tls, "names", text_list_to_json(&names));
    err = workload->is_entry ? add_users_certificate(&pool->options, workload->tls) : NULL;
    AUTO(char) text = json_compact(workload->tls);
    workload->tls_hash =
        xstrdup(id_hash_text(text).text); /* in the shape, as a daemon reads it only at start */
    return err;
}

Error *tls_plan(Plan *plan, Pool *pool) {
    Error *err = NULL;
    EACH_OF(plan->workloads, workload)
        if (!err && text_after(workload->url, "https:"))
            err = secure(plan, pool, workload);
    if (!err && pool->options.tls_cert && !MAP_FIND(plan->workloads, plan->entry)->tls)
        err = error_remedy(error_new(ERR_INVALID, "--tls-cert is for a front door beyond loopback"),
                           "add --host 0.0.0.0");
    return err;
}
