#include "swarmctl/swarm/ports.h"

#include "swarmctl/runtime/runtime.h"

/* An agent of which the pool knows nothing may hold any. */
static bool may_be_ours(const Pool *current, const LiveSwarm *live, int port) {
    EACH_OF(live->agents, agent) {
        const PoolAgent *pooled = pool_agent(current, agent->name);
        if (agent->state == AGENT_EXITED)
            continue;
        if (!pooled)
            return true;
        EACH_ITEM(pooled->ports, held)
            if (json_integer_value(held) == port)
                return true;
    }
    return false;
}

static Error *check_free(int port) {
    AUTO_FD fd = -1;
    Error *err = runtime_listen(NULL, &port, false, &fd);
    return error_remedy(err, "stop what listens there, or name another port in `ports`");
}

Error *ports_check_free(const Plan *plan, const Pool *current, const LiveSwarm *live) {
    Error *err = NULL;
    EACH_OF(plan->workloads, workload)
        EACH_OF(workload->ports, port)
            if (!err && workload->port_addresses.count && !may_be_ours(current, live, *port))
                err = error_wrap(check_free(*port), "agent %s", workload->name);
    return err;
}
