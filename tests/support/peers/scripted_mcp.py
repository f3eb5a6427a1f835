"""An MCP server of the older era, on stdio, with the faults of real ones.

Usage: scripted_mcp.py LABEL [WORD...]
A word is a fault (see `has`), or else the name of a tool that answers "LABEL ran NAME".
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

label, *words = sys.argv[1:]
names = [word for word in words if not word.startswith("--")]


def has(fault):
    return f"--{fault}" in words


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def page(cursor):
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    if has("same-cursor"):
        return {"tools": tools, "nextCursor": "p2"}
    if has("paged"):  # an empty cursor is a live one
        pages = {None: (tools[:1], ""), "": (tools[1:2], "p2"), "p2": (tools[2:], None)}
        return dict(zip(("tools", "nextCursor"), pages[cursor], strict=True))
    return {"tools": tools}


def run(name, arguments, meta):
    if name == "crash":
        with open("crashes.txt", "a") as record:
            record.write("ran\n")
        os._exit(3)
    if name == "hang":
        return None
    if name == "work":
        for step in range(arguments["steps"]):
            time.sleep(0.2)
            send(
                method="notifications/progress",
                params={"progressToken": meta["progressToken"], "progress": step},
            )
    if name == "confirm":
        form = {"type": "object", "properties": arguments}
        send(id="q", method="elicitation/create", params={"message": "Sure?", "requestedSchema": form})
        answer = json.loads(next(sys.stdin)).get("result")  # none if the call was cancelled first
        return {"content": [{"type": "text", "text": json.dumps(answer)}]}
    if name == "fail":
        return {"content": [{"type": "text", "text": "no such row"}], "isError": True}
    if name == "reply":
        return json.loads(arguments["result"])
    if name == "structured":
        return {"content": [], "structuredContent": {"rows": 2}}
    if name == "variable":
        value = os.environ.get(arguments["name"], "unset")
        print(f"using {value}", file=sys.stderr, flush=True)
        return {"content": [{"type": "text", "text": f"{value} reversed is {value[::-1]}"}]}
    text = "0123456789" * 500_000 if name == "huge" else f"{label} ran {name}"
    return {"content": [{"type": "text", "text": text}]}


if has("needs-file"):
    with open("starts.txt", "a") as starts:
        starts.write(f"{time.monotonic()}\n")
    if not Path("mended").exists():
        sys.exit("the database is locked")
if has("needs-no-file") and Path("mended").exists():
    sys.exit("the file is in the way")
if has("stubborn"):
    signal.signal(signal.SIGTERM, lambda *_: Path("signalled").touch())
print(f"{label} is starting", flush=True)

for line in sys.stdin:
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "initialize":
        description = {"capabilities": {"tools": {}}, "serverInfo": {"name": label, "version": "1"}}
        send(id=message["id"], result={"protocolVersion": "2024-11-05", **description})
    elif method == "tools/list":
        send(id=message["id"], result=page(params.get("cursor")))
    elif method == "tools/call":
        if result := run(params["name"], params["arguments"], params["_meta"]):
            send(id=message["id"], result=result)
    elif method == "notifications/cancelled":
        print(f"{label} was told to cancel", file=sys.stderr, flush=True)
    elif "id" in message and has("dies-of-probe"):
        sys.exit(1)
    elif "id" in message and not has("ignores-probe"):
        send(id=message["id"], error={"code": -32601, "message": "no such method"})

if has("stubborn"):
    Path("input-closed").touch()
    time.sleep(100)
