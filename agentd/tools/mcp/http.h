/* MCP over streamable HTTP, or over the older HTTP+SSE. */
#pragma once

#include "agentd/tools/mcp/session.h"

/* Lasts as long as the server can be used. A request that it certainly did not run, and might after a new
 * handshake, fails with the code "unreachable". */
Op *mcp_http_start(McpSession *session, Then then);
void mcp_http_send(Op *http, const json_t *message, const json_t *tool);
/* Hangs up on the request with this id. */
void mcp_http_drop(Op *http, const json_t *id);
/* The older era's stream of notifications. Fails with ERR_METHOD if there is none to open. */
Op *mcp_http_listen_start(Op *http, Then then);
/* Ends the server's session, if it keeps one. */
Op *mcp_http_leave_start(Op *http, Then then);

/* headers.c */
/* Adds the headers that repeat a message's method, name and marked arguments in the modern era. */
void mcp_add_mirror_headers(json_t *headers, const json_t *message, const json_t *tool);
/* The arguments that `schema` marks with x-mcp-header: header name to the path of property names. */
MUST_USE Error *mcp_mirrored_arguments(const json_t *schema, json_t **out);
