#include "swarmctl/runtime/live.h"

const char *const agent_state_names[] = {"exited", "restarting", "running", NULL};

/* The keys are those of the process runtime's launch and status files. */
const RowTable live_agent_table = {
    "Live agent", sizeof(LiveAgent),
    ROWS(ROW_TEXT(LiveAgent, container, ""), ROW_TEXT(LiveAgent, node, ""),
         ROW_TEXT(LiveAgent, shape_hash, ""), ROW_TEXT(LiveAgent, tools_hash, ""),
         ROW_INT(LiveAgent, tools_exit_status, "", .fallback = NOT_KNOWN, .min = NOT_KNOWN),
         ROW_INT(LiveAgent, started_ms, ""), ROW_INT(LiveAgent, restarts, ""),
         ROW_INT(LiveAgent, pid, "", .fallback = NOT_KNOWN),
         ROW_INT(LiveAgent, exit_status, "", .fallback = NOT_KNOWN, .min = NOT_KNOWN),
         ROW_INT(LiveAgent, memory_bytes, "", .fallback = NOT_KNOWN),
         ROW_INT(LiveAgent, out_of_memory_ms, ""), ROW_TEXT(LiveAgent, url, ""),
         ROW_FLAG(LiveAgent, is_entry, "", .key = "entry")),
    .skips_unknown = true};

static ROW_TABLE(live_swarm_table, LiveSwarm, "Live swarm", ROW_TEXT(LiveSwarm, swarm, ""),
                 ROW_TEXT(LiveSwarm, owner, ""), ROW_TEXT(LiveSwarm, file, ""),
                 ROW_TEXT(LiveSwarm, folder, ""), ROW_FLAG(LiveSwarm, running, ""),
                 ROW_TEXT(LiveSwarm, url, ""), ROW_TEXT(LiveSwarm, network, ""),
                 ROW_MAP(LiveSwarm, agents, live_agent_table, ""));

void live_swarm_clear(LiveSwarm *live) {
    rows_clear(&live_swarm_table, live);
}

void live_swarms_clear(LiveSwarms *swarms) {
    EACH_OF(*swarms, live)
        live_swarm_clear(live);
    free(swarms->items);
    *swarms = (LiveSwarms){0};
}

void live_identify(LiveSwarm *live, Identity identity) {
    text_set(&live->swarm, identity.swarm);
    text_set(&live->owner, identity.owner);
    text_set(&live->file, identity.file);
    text_set(&live->folder, identity.folder);
}

LiveSwarm *live_swarms_add(LiveSwarms *swarms, Identity identity) {
    LiveSwarm *live = MAP_FIND(*swarms, identity.swarm);
    if (!live) {
        live = LIST_ADD(*swarms);
        live_identify(live, identity);
    }
    return live;
}

LiveAgent *live_add_agent(LiveSwarm *live, const char *name) {
    LiveAgent *agent = LIST_ADD(live->agents);
    rows_init(&live_agent_table, agent);
    agent->name = xstrdup(name);
    live->running = true;
    return agent;
}

const LiveAgent *live_agent(const LiveSwarm *live, const char *name) {
    return MAP_FIND(live->agents, name);
}

bool live_agent_is(const LiveSwarm *live, const char *name, AgentState state) {
    const LiveAgent *agent = live_agent(live, name);
    return agent && agent->state == state;
}

bool live_agent_is_up(const LiveSwarm *live, const char *name) {
    const LiveAgent *agent = live_agent(live, name);
    return agent && agent->state != AGENT_EXITED;
}

bool live_is_anothers(const LiveSwarm *live, const char *owner) {
    return live->owner && !text_is(live->owner, owner);
}
