/* For when what kept an agent from a remote MCP server may have changed. */
#pragma once

#include "agentd/run/agent.h"

/* The sign-ins to the servers at `urls` have changed: forgets their tokens, and begins new sessions. Gives
 * {errors}, of those that it then cannot use. */
Op *mcp_reconnect_start(Agent *agent, const json_t *urls, Then then);
/* A new spec is in force: tries at once the servers that the network policy had refused. */
void mcp_retry_refused(Agent *agent);
