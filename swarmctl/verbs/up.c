#include "swarmctl/swarm/swarm.h"

static Error *run(const json_t *args) {
    AUTO(json_t) pool = NULL;
    bool was_running;
    Error *err = swarm_up(args, &pool, &was_running);
    if (!err)
        swarm_report(args, pool);
    return err;
}

static const Verb up_verb = {
    .name = "up",
    .help = "Start the swarm, or bring it in line with its file",
    .details =
        "A changed prompt, model, key or collaborator list reaches a running agent with no restart. A\n"
        "changed image or mount replaces that agent alone. A removed agent finishes its runs first.",
    .group = GROUP_SWARM,
    .flags = {swarm_up_flags},
    .run = run,
};
TABLE_ROW(verbs, up_verb);
