"""Answers in bulk on stdio, for toolsets.py: as an MCP server with `mcp TOOLS`, else as a language server."""

import json
import sys
from pathlib import Path

IS_MCP, PAGE = sys.argv[1] == "mcp", 50


def messages():
    for line in sys.stdin.buffer:
        yield json.loads(line if IS_MCP else sys.stdin.buffer.read(int(line.split(b":")[1]) + 2))


def tool(n):
    schema = {"type": "object", "properties": {f"field_{i}": {"type": "integer"} for i in range(8)}}
    return {"name": f"tool_{n}", "description": f"Does job {n} well. " * 10, "inputSchema": schema}


def span(n):
    return {"start": {"line": n, "character": 0}, "end": {"line": n, "character": 1}}


def answer(method, params):
    sources = sorted(Path().resolve().glob("*.c"))
    lines = range(sources[0].read_text().count("\n") if sources else 0)
    match method:
        case "initialize":
            able = {"tools": {}, "referencesProvider": True, "renameProvider": True}
            return {"protocolVersion": "2024-11-05", "capabilities": able}
        case "tools/list":
            start, count = int(params.get("cursor", 0)), int(sys.argv[2])
            more = {"nextCursor": str(start + PAGE)} if start + PAGE < count else {}
            return {"tools": [tool(n) for n in range(start, min(start + PAGE, count))], **more}
        case "tools/call":
            rows = [{"id": n, "name": f"row {n}", "open": True} for n in range(params["arguments"]["rows"])]
            return {"content": [{"type": "text", "text": json.dumps(rows)}]}
        case "textDocument/references":
            return [{"uri": path.as_uri(), "range": span(n)} for n in lines[::10] for path in sources]
        case "textDocument/rename":
            edits = [{"range": span(n), "newText": params["newName"]} for n in lines[::10]]
            return {"changes": {path.as_uri(): edits for path in sources}}


for message in messages():
    if "id" in message:
        result = answer(message["method"], message.get("params") or {})
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
        print(f"{body}\n" if IS_MCP else f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)
