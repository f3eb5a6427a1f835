#include "swarmctl/args/verb.h"
#include "swarmctl/swarm/names.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/terminal/output.h"

/* By the runtime's account, since a pool outlives a reboot. */
static const char *state_of(const json_t *swarm, const json_t *live) {
    if (!jbool(swarm, "running"))
        return "stopped";
    if (jbool(swarm, "lost"))
        return "no pool";
    size_t running = 0;
    EACH_MEMBER(jget(live, "agents"), name, agent)
        running += jstr_is(agent, "state", "running");
    return !live                                               ? "unknown"
           : !running                                          ? "exited"
           : running < json_object_size(jget(swarm, "agents")) ? "degraded"
                                                               : "running";
}

static Error *describe(const json_t *swarm, json_t *rows) {
    AUTO(json_t) live = NULL;
    const Runtime *runtime = NULL;
    bool reachable = jbool(swarm, "running") && !jbool(swarm, "lost");
    AUTO(Error) err = reachable
                          ? runtime_find(jstr(swarm, "runtime"), &runtime)
                                ?: AWAIT(&live, runtime->inspect_start(jstr(swarm, "swarm"), false, AWAITED))
                          : NULL;
    json_t *agents = json_array();
    EACH_MEMBER(jget(swarm, "agents"), name, agent)
        json_array_append_new(agents, json_string(name));
    json_array_append_new(
        rows, json_pack("{s:O, s:s, s:O?, s:O?, s:O?, s:O?, s:o}", "swarm", jget(swarm, "swarm"), "state",
                        state_of(swarm, live), "runtime", jget(swarm, "runtime"), "url", jget(live, "url"),
                        "file", jget(swarm, "file"), "folder", jget(swarm, "folder"), "agents", agents));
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
    AUTO(json_t) known = pool_list();
    AUTO(json_t) swarms = json_array();
    bool all = jbool(args, "all"), complete;
    Error *err = all ? swarms_add_lost(known, NULL, &complete) : NULL;
    EACH_ITEM(known, swarm)
        if (!err && (all || jbool(swarm, "running")))
            err = describe(swarm, swarms);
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
