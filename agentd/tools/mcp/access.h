/* What lets a toolset reach its remote MCP server: the agent's network policy, and the access token of the
 * swarm's sign-in, if there is one. Private to the mcp toolset. */
#pragma once

#include "agentd/run/network_http.h"
#include "agentd/tools/rpc/connector.h"
#include "lib/base/id.h"
#include "lib/oauth/login.h"

/* It is embedded in the toolset. */
typedef struct {
    Connector *connector;
    const char *login_url; /* NULL if the agentfile gives the Authorization header */
    char *token;           /* NULL if there is none */
    bool is_known;         /* the front door has been asked */
    uint64_t ask_again_ms; /* on the monotonic clock; 0 is only after a 401 */
    unsigned changes;      /* of the sign-in, that it has been told of */
} McpAccess;

/* For requests to the server's own origin. */
NetworkAccess mcp_access_network(const McpAccess *access);
/* The sign-in has changed. */
void mcp_access_forget(McpAccess *access);
/* Whether `token` may be sent without mcp_access_update_start(). */
bool mcp_access_is_current(const McpAccess *access);
/* Asks the front door for the token. If that fails it keeps the one that it has, for the server to judge. */
Op *mcp_access_update_start(McpAccess *access, Then then);

/* How one request has fared. It starts zeroed. */
typedef struct {
    Id token; /* the hash of the one that it was last sent with; empty for none */
    unsigned rejections;
} McpAttempts;

/* Whether this reply of http_start() is about the token. */
bool mcp_access_is_refusal(const McpAccess *access, const json_t *response);
/* For such a reply. Succeeds if there is now another token to send the request with. Otherwise the code is
 * LOGIN_NEEDED if a person must sign in, and the kind is ERR_FORBIDDEN if that is for more scopes. */
Op *mcp_access_renew_start(McpAccess *access, McpAttempts *attempts, const json_t *response, Then then);
