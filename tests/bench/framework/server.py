"""The benchmark's three agents on openai-agents, in one process behind a bare ASGI app: `server.py PORT`."""

import asyncio
import json
import sys

import uvicorn
from agents import Agent, Runner, function_tool, set_default_openai_api, set_tracing_disabled
from pydantic import BaseModel

set_default_openai_api("chat_completions")
set_tracing_disabled(True)


class Transfer(BaseModel):
    agent: str
    message: str


@function_tool
def bash(command: str) -> str:
    """Never called; the other two products' agents have it too."""
    raise NotImplementedError


def make_agent(name, *tools):
    return Agent(name=name, instructions="Be brief.", model="gpt-4o-mini", tools=[bash, *tools])


async def ask(name, message):
    return (await Runner.run(AGENTS[name], message)).final_output


@function_tool
async def transfer_to_agent(agent: str, message: str) -> str:
    """Hands work to another agent."""
    return await ask(agent, message)


@function_tool
async def transfer_to_agents_parallel(transfers: list[Transfer]) -> str:
    """Hands work to several agents at once."""
    return "\n\n".join(await asyncio.gather(*(ask(one.agent, one.message) for one in transfers)))


AGENTS = {
    "orchestrator": make_agent("orchestrator", transfer_to_agent, transfer_to_agents_parallel),
    "researcher": make_agent("researcher"),
    "writer": make_agent("writer"),
}


async def app(scope, receive, send):
    request, part = b"", {"more_body": True}
    while part.get("more_body"):
        part = await receive()
        request += part.get("body", b"")
    result = await ask("orchestrator", json.loads(request)["message"])
    body = json.dumps({"status": "completed", "result": result}).encode()
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(body))]}
    )
    await send({"type": "http.response.body", "body": body})


uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", log_level="warning")
