/* The `mcp` toolset: the tools of one MCP server. */
#include "agentd/tools/mcp/session.h"

static void mcp_open(Toolset *toolset) {
    const char *name = toolset->config.servers.count ? toolset->config.servers.items[0] : NULL;
    connector_open((Connector *)toolset, xformat("MCP server %s", name ?: "without a name"),
                   mcp_session_start);
}

static const ToolsetType mcp_toolset = {
    .name = "mcp",
    .size = sizeof(McpToolset),
    .open = mcp_open,
    .call_start = mcp_call_start,
    .close_start = connector_close_start,
    .own_options = &server_options_table,
};
TABLE_ROW(toolset_types, mcp_toolset);
