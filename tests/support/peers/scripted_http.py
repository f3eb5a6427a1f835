"""An MCP server of the older era, over streamable HTTP, that forgets sessions and drops connections."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = ["send", "drop", "break_stream", "detour"]


class ScriptedHttp(ThreadingHTTPServer):
    """It serves /mcp/, to which /mcp redirects. /away redirects, and /sse points, to `elsewhere`."""

    def __init__(self, token, elsewhere="", streams=False):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.token, self.elsewhere = token, elsewhere
        self.sessions, self.ran, self.refused, self.seen = set(), [], [], []
        self.forgets_at_once = False
        self.owed = None
        self.streams, self.listeners = streams, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for hang_up in self.listeners:
            hang_up.set()
        self.shutdown()
        self.server_close()


def answer(message, result):
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, body="", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        if self.path == "/sse":
            self.reply(200, f"event: endpoint\ndata: {self.server.elsewhere}\n\n", "text/event-stream")
        elif self.headers["Last-Event-ID"] == "e1":
            self.reply(200, f"id: e2\ndata: {self.server.owed}\n\n", "text/event-stream")
        elif not self.server.streams:
            self.reply(405)
        elif self.headers["Mcp-Session-Id"] not in self.server.sessions:
            self.reply(404)
        else:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            self.server.listeners.append(hang_up := threading.Event())
            hang_up.wait(100)
            self.close_connection = True

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["Mcp-Session-Id"])
        self.reply(200)

    def do_POST(self):
        server, session = self.server, self.headers["Mcp-Session-Id"]
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = message.get("method")
        server.seen.append(method)
        if self.path != "/mcp/":
            self.reply(307, Location="/mcp/" if self.path == "/mcp" else server.elsewhere)
        elif self.headers["Authorization"] != f"Bearer {server.token}":
            self.reply(401)
        elif method == "initialize":
            server.sessions.add(session := uuid.uuid4().hex)
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {"listChanged": True}}}
            self.reply(200, answer(message, result), Mcp_Session_Id=session)
        elif not session or self.headers["MCP-Protocol-Version"] != "2025-11-25":
            self.reply(400)
        elif session not in server.sessions or (server.forgets_at_once and method == "tools/call"):
            server.refused.append(method)
            self.reply(404)
        elif method == "tools/list":
            self.reply(200, answer(message, {"tools": [{"name": name, "inputSchema": {}} for name in TOOLS]}))
        elif method == "tools/call":
            self.call(message, message["params"]["name"])
        else:
            self.reply(202)

    def call(self, message, name):
        self.server.ran.append(name)
        result = answer(message, {"content": [{"type": "text", "text": f"{name} is done"}]})
        if name == "drop":
            self.close_connection = True
        elif name == "break_stream":
            self.reply(200, ": working\n\n", "text/event-stream")
        elif name == "detour":
            self.server.owed = result
            self.reply(200, "id: e1\ndata:\n\n", "text/event-stream")
        else:
            self.reply(200, result)
