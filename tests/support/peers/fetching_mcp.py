"""An MCP server on stdio whose tool `get` reads a URL, and says only whether that worked. It keeps its
connections, and serves calls side by side. With a URL as its argument, it needs that to start."""

import http.client
import json
import os
import sys
import threading
import time
from urllib.parse import urlsplit

connections, printing = {}, threading.Lock()


def get(url):
    host = urlsplit(url).hostname
    for _ in range(2):  # a kept connection may have been closed
        is_new = host not in connections
        connection = connections.setdefault(host, http.client.HTTPConnection(host))
        try:
            connection.request("GET", urlsplit(url).path or "/")
            return connection.getresponse().read().decode()
        except (OSError, http.client.HTTPException):
            del connections[host]
            if is_new:
                break
    return "it did not work"


def result_of(method, params):
    if method == "initialize":
        info = {"name": "fetching", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ["get", "hold"]]}
    if method != "tools/call":
        return None
    if params["name"] == "get":
        return {"content": [{"type": "text", "text": get(params["arguments"]["url"])}]}
    open("holding", "w").close()
    while os.path.exists("holding"):
        time.sleep(0.02)
    return {"content": [{"type": "text", "text": "held"}]}


def answer(request):
    result = result_of(request["method"], request.get("params"))
    outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    with printing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


if sys.argv[1:] and get(sys.argv[1]) == "it did not work":
    sys.exit("cannot start")
for line in sys.stdin:
    if "id" in (message := json.loads(line)):
        threading.Thread(target=answer, args=(message,), daemon=True).start()
