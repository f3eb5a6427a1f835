#include "swarmctl/swarm/health.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

enum { ANSWER_MS = 30000 };

static Error *choose_agents(const json_t *args, const json_t *pool, json_t *wanted) {
    EACH_ITEM(jget(args, "operands"), name) {
        Error *err = swarm_check_agent(pool, json_string_value(name));
        if (err)
            return err;
    }
    EACH_MEMBER(jget(pool, "agents"), name, agent)
        if (!verb_operand(args, 0) || json_array_has(jget(args, "operands"), name))
            json_object_set_new(wanted, name, json_string("restarted"));
    return NULL;
}

static Error *restart(const Runtime *runtime, const json_t *pool, const json_t *wanted) {
    Op *all = op_all(false, AWAITED);
    EACH_MEMBER(wanted, name, word)
        runtime->restart_start(jstr(pool, "swarm"), name, op_all_slot(all));
    return error_wrap(AWAIT(NULL, all), "restart");
}

static Error *set_journal_aside(const json_t *args, const json_t *pool) {
    if (!jbool(args, "new-journal"))
        return NULL;
    const char *name = verb_operand(args, 0);
    if (!name || verb_operand(args, 1))
        return error_new(ERR_INVALID, "--new-journal takes the name of one agent");
    HttpRequest request = {.method = "DELETE", .url = "/journal", .timeout_ms = ANSWER_MS};
    return error_wrap(AWAIT(NULL, swarm_request_start(pool, name, &request, AWAITED)), "%s", name);
}

/* Readiness is asked of the front door. */
static Error *check_door(const Runtime *runtime, json_t *pool) {
    AUTO(json_t) live = NULL;
    Error *err = AWAIT(&live, runtime->inspect_start(jstr(pool, "swarm"), false, AWAITED));
    const json_t *entry = jget(jget(live, "agents"), jstr(pool, "entry"));
    if (err || !entry || jstr_is(entry, "state", "exited"))
        return err
                   ?: error_remedy(error_new(ERR_UNAVAILABLE, "the entry agent, %s, is not running",
                                             jstr(pool, "entry")),
                                   "swarmctl up");
    json_object_set(pool, "url", jget(live, "url"));
    return pool_write(pool);
}

static Error *run(const json_t *args) {
    AUTO(json_t) found = NULL;
    AUTO(json_t) pool = NULL;
    AUTO(json_t) wanted = json_object();
    AUTO(PoolLock) lock = NULL;
    const Runtime *runtime = NULL;
    Error *err = swarm_find(args, &found) ?: pool_lock(jstr(found, "swarm"), &lock) ?: swarm_find(args, &pool)
                     ?: runtime_find(jstr(pool, "runtime"), &runtime) ?: choose_agents(args, pool, wanted)
                     ?: set_journal_aside(args, pool) ?: restart(runtime, pool, wanted) ?: check_door(runtime, pool)
                     ?: health_wait_ready(runtime, pool, wanted);
    if (err)
        return err;
    json_object_set(pool, "outcomes", wanted);
    swarm_report(args, pool);
    return NULL;
}

static const Flag flags[] = {
    {"new-journal", 0, NULL, "Set one agent's damaged journal aside, and start it with an empty one", false},
    {0},
};

static const Verb restart_verb = {
    .name = "restart",
    .operands = "[AGENT…]",
    .max_operands = SIZE_MAX,
    .help = "Restart some agents, or all; their runs carry on",
    .details = "It does not read the file again: up does that.",
    .group = GROUP_SWARM,
    .flags = {flags},
    .run = run,
};
TABLE_ROW(verbs, restart_verb);
