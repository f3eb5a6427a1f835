#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

static Error *run(const json_t *args) {
    AUTO(Pool) pool = NULL;
    Error *err = swarm_find(args, &pool);
    if (err)
        return err;
    AUTO(json_t) report = json_pack("{s:s, s:s?}", "token", pool->token, "url", pool->url);
    if (jbool(args, "json"))
        output_json(report);
    else
        puts(pool->token);
    return NULL;
}

static const Verb token_verb = {
    .name = "token",
    .help = "Print the administrator's token for the HTTP API",
    .group = GROUP_ADMIN,
    .run = run,
};
TABLE_ROW(verbs, token_verb);
