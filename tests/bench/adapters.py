"""The CPU of one invocation through each adapter, against POST /invoke: both whole, or both streamed."""

import statistics

from tests.bench import Figure
from tests.bench.rig import cpu_ms, family, load, mock_model
from tests.support.swarm import RELEASE_BIN, Swarm, agent

REPEATS, SECONDS, CONNECTIONS = 3, 1, 32
MESSAGES = [{"id": "1", "role": "user", "content": "ping #"}]
STREAM = {"Accept": "text/event-stream"}
META = "io.modelcontextprotocol/"


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": "#", "method": method, "params": params}


def tool_call(**meta):
    return rpc("tools/call", name="lead", arguments={"message": "ping #"}, _meta=meta)


def requests_by_form(turn):
    """Each is (path, body, headers, a mark of success). `turn` keeps ids apart."""
    modern = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
    mirrored = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "lead"}
    chat = {"model": "lead", "messages": MESSAGES}
    run = {"threadId": f"{turn}-#", "runId": "#", "protocolVersion": "1.0", "messages": MESSAGES}
    message = {"role": "ROLE_USER", "parts": [{"text": "ping #"}]}
    send = rpc("SendMessage", message={**message, "messageId": f"w{turn}-#"})
    follow = rpc("SendStreamingMessage", message={**message, "messageId": f"s{turn}-#"})
    version = {"A2A-Version": "1.0"}
    whole = {
        "/invoke": ("/invoke", {"message": "ping #"}, {}, '"status":"completed"'),
        "OpenAI": ("/v1/chat/completions", chat, {}, '"stop"'),
        "MCP, 2026": ("/mcp", tool_call(**modern), mirrored, '"isError":false'),
        "MCP, 2025": ("/mcp", tool_call(), {"Mcp-Session-Id": "s"}, '"isError":false'),
        "A2A": ("/a2a", send, version, "TASK_STATE_COMPLETED"),
    }
    streamed = {
        "/invoke": ("/invoke", {"message": "ping #"}, STREAM, '"status":"completed"'),
        "OpenAI": ("/v1/chat/completions", {**chat, "stream": True}, STREAM, "[DONE]"),
        "MCP with progress": (
            "/mcp",
            tool_call(**modern, progressToken=1),
            mirrored | STREAM,
            '"isError":false',
        ),
        "AG-UI": ("/ag-ui", run, STREAM, '"result"'),
        "A2A": ("/a2a", follow, version | STREAM, "TASK_STATE_COMPLETED"),
    }
    return {"whole": whole, "streamed": streamed}


def cost_us(swarm, pids, path, body, headers, mark):
    before = cpu_ms(pids)
    done = load(swarm.url + path, body, [mark], CONNECTIONS, SECONDS, swarm.token, headers)
    return (cpu_ms(pids) - before) * 1000 / done["requests"]


def measure(scratch):
    costs = {}
    with mock_model() as env:
        swarm = Swarm(scratch, "process", env, bin_dir=RELEASE_BIN)
        try:
            swarm.up({"lead": agent("lead")})
            pids = family(swarm.pid("lead"))
            for turn in range(REPEATS):
                for form, requests in requests_by_form(turn).items():
                    for protocol, request in requests.items():
                        costs.setdefault((form, protocol), []).append(cost_us(swarm, pids, *request))
        finally:
            swarm.close()
    medians = {key: statistics.median(values) for key, values in costs.items()}
    for (form, protocol), cost in medians.items():
        if protocol != "/invoke":
            yield Figure(
                f"CPU per run: {protocol}, {form}",
                cost,
                "µs",
                medians[form, "/invoke"],
                "/invoke",
                at_most=1.5,
            )
