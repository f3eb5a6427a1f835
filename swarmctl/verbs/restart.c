#include "swarmctl/swarm/health.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

enum { ANSWER_MS = 30000 };

static Error *choose_agents(const json_t *args, const Pool *pool, Outcomes *wanted) {
    EACH_ITEM(jget(args, "operands"), name) {
        Error *err = swarm_check_agent(pool, json_string_value(name));
        if (err)
            return err;
    }
    EACH_OF(pool->agents, agent)
        if (!verb_operand(args, 0) || json_array_has(jget(args, "operands"), agent->name))
            outcomes_set(wanted, agent->name, OUTCOME_RESTARTED);
    return NULL;
}

static Error *restart(const Runtime *runtime, const Pool *pool, const Outcomes *wanted) {
    Op *all = op_all(false, AWAITED);
    EACH_OF(*wanted, one)
        runtime->restart_start(pool->swarm, one->agent, op_all_slot(all));
    return error_wrap(AWAIT(NULL, all), "restart");
}

static Error *set_journal_aside(const json_t *args, const Pool *pool) {
    if (!jbool(args, "new-journal"))
        return NULL;
    const char *name = verb_operand(args, 0);
    if (!name || verb_operand(args, 1))
        return error_new(ERR_INVALID, "--new-journal takes the name of one agent");
    HttpRequest request = {.method = "DELETE", .url = "/journal", .timeout_ms = ANSWER_MS};
    return error_wrap(AWAIT(NULL, swarm_request_start(pool, name, &request, AWAITED)), "%s", name);
}

/* Readiness is asked of the front door. */
static Error *check_front_door(const Runtime *runtime, Pool *pool) {
    AUTO_LIVE live = {0};
    Error *err = AWAIT(NULL, runtime->inspect_start(pool->swarm, false, &live, AWAITED));
    if (err || !live_agent_is_up(&live, pool->entry))
        return err
                   ?: error_remedy(
                          error_new(ERR_UNAVAILABLE, "the entry agent, %s, is not running", pool->entry),
                          "swarmctl up");
    if (live.url)
        text_set(&pool->url, live.url);
    return pool_write(pool);
}

static Error *run(const json_t *args) {
    AUTO(Pool) found = NULL;
    AUTO_UP_RESULT result = {0};
    AUTO(PoolLock) lock = NULL;
    Error *err = swarm_find(args, &found) ?: pool_lock(found->swarm, &lock) ?: swarm_find(args, &result.pool);
    if (err)
        return err;
    Pool *pool = result.pool;
    Outcomes *wanted = &result.outcomes;
    const Runtime *runtime = NULL;
    err = runtime_find(pool->runtime, &runtime) ?: choose_agents(args, pool, wanted) ?: set_journal_aside(args, pool);
    err = err ?: restart(runtime, pool, wanted) ?: check_front_door(runtime, pool) ?: health_wait_ready(runtime, pool, wanted);
    if (!err)
        swarm_report(args, &result);
    return err;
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
