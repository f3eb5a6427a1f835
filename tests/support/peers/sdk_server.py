"""An MCP server on the official SDK, either 1.x or 2.x. Usage: sdk_server.py stdio|http"""

import json
import socket
import sys
from importlib.metadata import version
from typing import Annotated

import anyio
import uvicorn
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

IS_CURRENT = not version("mcp").startswith("1.")
if IS_CURRENT:
    from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Image, MCPServer, Resolve
else:
    from mcp.server.fastmcp import Context, Image
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("peer", instructions="Greet before you count.", log_level="WARNING")
waits = {}


class Guests(BaseModel):
    count: int


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def greet(name: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Name"})]) -> str:
    return f"Hello, {name}"


@server.tool()
def about(ctx: Context) -> str:
    meta = ctx.request_context.meta
    protocol = ctx.protocol_version if IS_CURRENT else ctx.session.client_params.protocolVersion
    return json.dumps({"protocol": protocol, "traceparent": dict(meta)["traceparent"]})


@server.tool()
def picture() -> Image:
    return Image(data=b"\0" * 3072, format="png")


@server.tool()
async def grow(name: str, ctx: Context) -> str:
    server.add_tool(lambda: "grown", name=name)
    if IS_CURRENT and ctx.protocol_version >= "2026":
        await ctx.notify_tools_changed()
    else:
        await ctx.session.send_tool_list_changed()
    return "ok"


@server.tool()
async def wait(key: str, ctx: Context) -> str:
    waits[key] = "waiting"
    try:
        await ctx.report_progress(1, 2, f"halfway through {key}")
        await anyio.sleep(100)
    finally:
        waits[key] = "cancelled"
    return "woke"


@server.tool()
def state(key: str) -> str:
    return waits.get(key, "unknown")


def seated(outcome):
    return f"table for {outcome.data.count}" if outcome.action == "accept" else outcome.action


if IS_CURRENT:

    def ask_guests() -> Elicit[Guests]:
        return Elicit("How many guests?", Guests)

    @server.tool()
    def book(guests: Annotated[ElicitationResult[Guests], Resolve(ask_guests)]) -> str:
        return seated(guests)

else:

    @server.tool()
    async def book(ctx: Context) -> str:
        return seated(await ctx.elicit("How many guests?", Guests))

    # Version 1 announces changes only if its options say so, and FastMCP has no setting for them.
    from mcp.server.lowlevel import NotificationOptions

    options = server._mcp_server.create_initialization_options
    server._mcp_server.create_initialization_options = lambda: options(
        NotificationOptions(tools_changed=True)
    )

if sys.argv[1] == "stdio":
    server.run()
else:
    app = server.streamable_http_app()
    app.router.routes.extend(server.sse_app().routes)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
