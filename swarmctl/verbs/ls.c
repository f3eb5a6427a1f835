#include "swarmctl/args/verb.h"
#include "swarmctl/swarm/names.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/terminal/output.h"

/* By the runtime's account, since a pool outlives a reboot. */
static const char *state_of(const Pool *pool, const LiveSwarm *live) {
    if (!pool->running)
        return "stopped";
    if (pool->is_lost)
        return "no pool";
    if (!live)
        return "unknown";
    size_t running = 0;
    EACH_OF(live->agents, agent)
        running += agent->state == AGENT_RUNNING;
    if (!running)
        return "exited";
    return running < pool->agents.count ? "degraded" : "running";
}

static Error *describe(const Pool *pool, json_t *rows) {
    AUTO_LIVE live = {0};
    AUTO(Error) err = NULL;
    const Runtime *runtime = NULL;
    if (pool->running && !pool->is_lost)
        err = runtime_find(pool->runtime, &runtime)
                  ?: AWAIT(NULL, runtime->inspect_start(pool->swarm, false, &live, AWAITED));
    json_array_append_new(rows, json_pack("{s:s, s:s, s:s?, s:s?, s:s?, s:s?, s:o}", "swarm", pool->swarm,
                                          "state", state_of(pool, err ? NULL : &live), "runtime",
                                          pool->runtime, "url", live.url, "file", pool->file, "folder",
                                          pool->folder, "agents", pool_agent_names(pool)));
    return error_is(err, ERR_INTERRUPTED) ? MOVE(err) : NULL;
}

static void print(const json_t *swarms) {
    AUTO(json_t) rows =
        json_pack("[[s, s, s, s, s, s]]", "SWARM", "STATE", "RUNTIME", "AGENTS", "URL", "FILE");
    EACH_ITEM(swarms, swarm) {
        size_t count = json_array_size(jget(swarm, "agents"));
        json_array_append_new(rows,
                              json_pack("[O, O, O?, o?, O?, O?]", jget(swarm, "swarm"), jget(swarm, "state"),
                                        jget(swarm, "runtime"), count ? json_textf("%zu", count) : NULL,
                                        jget(swarm, "url"), jget(swarm, "file")));
    }
    if (json_array_size(swarms))
        output_table(rows);
    else
        output_progress("No swarm is running; swarmctl up starts one.");
}

static Error *run(const json_t *args) {
    AUTO_POOLS known = pool_list();
    AUTO(json_t) swarms = json_array();
    bool all = jbool(args, "all"), complete;
    Error *err = all ? swarms_add_lost(&known, NULL, &complete) : NULL;
    EACH_OF(known, swarm)
        if (!err && (all || (*swarm)->running))
            err = describe(*swarm, swarms);
    if (!err && jbool(args, "json"))
        output_json(swarms);
    else if (!err)
        print(swarms);
    return err;
}

static const Flag flags[] = {
    {"all", 0, NULL, "Also stopped swarms whose journals are kept, and swarms with no pool file here", false},
    {0},
};

static const Verb ls_verb = {
    .name = "ls",
    .help = "List the swarms",
    .group = GROUP_SWARM,
    .flags = {flags},
    .run = run,
};
TABLE_ROW(verbs, ls_verb);
