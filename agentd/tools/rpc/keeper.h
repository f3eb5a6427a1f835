/* A toolset whose tools live in a server: keeps one connection to it, and starts it again with back-off. */
#pragma once

#include "agentd/toolbox/toolset.h"
#include "agentd/tools/chores.h"

typedef struct Keeper Keeper;
/* Starts an Op that lasts as long as the connection, and fails with the reason that it ended. It calls
 * keeper_starting() at once. */
typedef void KeeperConnect(Keeper *keeper, Then then);

struct Keeper {
    Toolset toolset;
    char *label; /* "MCP server wiki" */
    KeeperConnect *connect_start;
    Op *connection, *closing;
    bool ready;
    uint64_t ready_since_ms;
    Reconnect retries;
    Timer retry;
    LIST_HEAD(, KeeperWaiter) waiters;
};

/* Takes `label`. */
void keeper_open(Keeper *keeper, char *label, KeeperConnect *connect_start);
Op *keeper_close_start(Toolset *toolset, Then then);

/* From the connection: calls must wait, and it fails unless it is ready within `limit_ms`. */
void keeper_starting(Keeper *keeper, Op *connection, uint64_t limit_ms);
/* From the connection: calls may go ahead. Empties `tools`; NULL keeps those on offer. */
void keeper_ready(Keeper *keeper, ToolList *tools);

/* Done when the connection is ready, which it starts if need be. Fails if the connection does. */
Op *keeper_wait_start(Keeper *keeper, Then then);
/* The connection, or NULL if there is none that still works. */
void *keeper_connection(const Keeper *keeper);
