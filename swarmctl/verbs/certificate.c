#include "swarmctl/swarm/swarm.h"
#include "swarmctl/swarm/tls.h"
#include "swarmctl/terminal/output.h"

static Error *run(const json_t *args) {
    AUTO(Pool) pool = NULL;
    Error *err = swarm_find(args, &pool);
    if (err)
        return err;
    if (!tls_authority(pool))
        return error_new(ERR_NOT_FOUND, "%s has no certificate, as nothing of it leaves this host",
                         pool->swarm);
    AUTO(json_t) report = json_pack("{s:s}", "certificate", tls_authority(pool));
    if (jbool(args, "json"))
        output_json(report);
    else
        fputs(tls_authority(pool), stdout);
    return NULL;
}

static const Verb certificate_verb = {
    .name = "certificate",
    .help = "Print the certificate of the swarm's authority, for clients to trust",
    .group = GROUP_ADMIN,
    .run = run,
};
TABLE_ROW(verbs, certificate_verb);
