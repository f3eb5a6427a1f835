"""An MCP server with 50 tools, whose schemas take about 35 KB."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.support.model_server.server import Listener

SUBJECTS = "file commit issue page ticket build table alert message release".split()
VERBS = ["read", "search", "list", "compare", "update"]
NAMES = [f"{verb}_{subject}" for subject in SUBJECTS for verb in VERBS]


def tool_at(step):
    return NAMES[step % len(NAMES)]


def has_effect(name):
    return name.startswith("update_")


def definition(name):
    verb, subject = name.split("_")
    properties = {
        "job": {"type": "string", "description": f"The job for which the {subject} is wanted."},
        "step": {"type": "integer", "minimum": 0, "description": "The step of that job, counted from 0."},
        "query": {"type": "string", "description": f"Words that the {subject} must hold, in any order."},
        "state": {"type": "string", "enum": ["open", "closed", "all"], "description": "Default: open."},
        "labels": {"type": "array", "items": {"type": "string"}, "description": "All of them must match."},
    }
    return {
        "name": name,
        "description": f"Use this to {verb} a {subject} of the project. It gives the {subject} as text, with "
        "the newest first, and says so if there is more than it shows.",
        "inputSchema": {"type": "object", "properties": properties, "required": ["job", "step"]},
        "annotations": {"readOnlyHint": not has_effect(name)},
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):  # clients are killed on purpose
            super().handle()

    def send(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send(405)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:
            self.close_connection = True
        elif "id" in (request := json.loads(data)):
            self.send(
                200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **self.answer(request)}).encode()
            )
        else:
            self.send(202)

    def answer(self, request):
        match request["method"]:
            case "initialize":
                about = {"name": "project", "version": "1"}
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
            case "tools/list":
                result = {"tools": [definition(name) for name in NAMES]}
            case "tools/call":
                result = {
                    "content": [{"type": "text", "text": self.server.run(request["params"]["arguments"])}]
                }
            case _:
                return {"error": {"code": -32601, "message": "Method not found"}}
        return {"result": result}


@contextlib.contextmanager
def tool_server(run):
    """Gives the server's URL. `run(arguments)` gives the text of a call's result."""
    with Listener(("127.0.0.1", 0), Handler) as server:
        server.run = run
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/mcp"
        finally:
            server.shutdown()
