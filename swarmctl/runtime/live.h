/* What a runtime finds, from its own records. Each struct starts zeroed, and owns its strings. */
#pragma once

#include "swarmctl/runtime/plan.h"

typedef enum { AGENT_EXITED, AGENT_RESTARTING, AGENT_RUNNING } AgentState;
extern const char *const agent_state_names[];

/* For a number that the runtime does not have. An exit status can be negative. */
enum { NOT_KNOWN = INT32_MIN };

typedef struct {
    char *name;
    AgentState state;
    char *container, *node;    /* where the runtime has such things */
    char *shape_hash;          /* NULL if the agent must be replaced, whatever its shape */
    char *tools_hash;          /* NULL if its tool hosts must be */
    int64_t tools_exit_status; /* of a tool host that is down, or NOT_KNOWN */
    int64_t started_ms, restarts;
    int64_t pid, exit_status, memory_bytes; /* or NOT_KNOWN */
    int64_t out_of_memory_ms; /* when the kernel last killed it for that; 0 if that is not known */
    char *url;                /* in the process runtime, where it listens */
    bool is_entry;            /* it has the front door's port */
} LiveAgent;
extern const RowTable live_agent_table;

typedef struct {
    char *swarm, *owner, *file, *folder; /* `owner` is NULL if the runtime has nothing of this swarm */
    bool running;                        /* it has agents, in whatever state */
    char *url, *network;                 /* `url` is the front door's, as this machine reaches it */
    LIST_OF(LiveAgent) agents;
} LiveSwarm;
typedef LIST_OF(LiveSwarm) LiveSwarms;

void live_swarm_clear(LiveSwarm *live);
void live_swarms_clear(LiveSwarms *swarms);
#define AUTO_LIVE __attribute__((cleanup(live_swarm_clear))) LiveSwarm
#define AUTO_LIVE_SWARMS __attribute__((cleanup(live_swarms_clear))) LiveSwarms

/* Takes a copy of `identity`, in place of any that it has. */
void live_identify(LiveSwarm *live, Identity identity);
/* The swarm of this name, which is appended if it is new. Earlier ones may move. */
LiveSwarm *live_swarms_add(LiveSwarms *swarms, Identity identity);
/* Appends an agent of which nothing else is known yet. Earlier ones may move. */
LiveAgent *live_add_agent(LiveSwarm *live, const char *name);

/* Borrowed, or NULL. */
const LiveAgent *live_agent(const LiveSwarm *live, const char *name);
/* False for an agent that is not there. */
bool live_agent_is(const LiveSwarm *live, const char *name, AgentState state);
/* Whether it is running or restarting. */
bool live_agent_is_up(const LiveSwarm *live, const char *name);
/* Whether the name is in use by a swarm with another owner. */
bool live_is_anothers(const LiveSwarm *live, const char *owner);
