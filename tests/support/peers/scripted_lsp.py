"""A language server for what the real ones here lack: pulled diagnostics, hints, hierarchies, bad edits."""

import json
import os
import sys
from pathlib import Path

OUTSIDE = Path.home() / "outside.txt"
OUTSIDE.write_text("not in the workspace")
texts = {}


def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def span(line, start, end):
    return {"start": {"line": line, "character": start}, "end": {"line": line, "character": end}}


def item(name, uri):
    return {"name": name, "kind": 5, "uri": uri, "range": span(0, 0, 9), "selectionRange": span(0, 2, 3)}


def renamed(uri, wish):
    good = [{"range": span(0, 0, 1), "newText": "X"}]
    return {
        "outside": {"changes": {uri: good, OUTSIDE.as_uri(): good}},
        "overlap": {"changes": {uri: [*good, {"range": span(0, 0, 2), "newText": "Y"}]}},
        "move": {"documentChanges": [{"textDocument": {"uri": uri}, "edits": good}, {"kind": "rename"}]},
    }[wish]


def answer(method, params):
    uri = params.get("textDocument", params.get("item", {})).get("uri")
    match method:
        case "initialize":
            able = ["diagnostic", "inlayHint", "typeHierarchy", "callHierarchy", "rename", "hover"]
            return {"capabilities": {f"{name}Provider": True for name in able}}
        case "textDocument/diagnostic":
            return {"kind": "full", "items": [{"range": span(0, 0, 1), "severity": 2, "message": texts[uri]}]}
        case "textDocument/inlayHint":
            return [{"position": params["range"]["end"], "label": [{"value": ": "}, {"value": "int"}]}]
        case "textDocument/prepareTypeHierarchy" | "textDocument/prepareCallHierarchy":
            return [item("Middle", uri)]
        case "typeHierarchy/supertypes" | "typeHierarchy/subtypes":
            return [item(f"{method.split('/')[1]} of {params['item']['name']}", uri)]
        case "callHierarchy/outgoingCalls":
            return [{"to": item("callee", uri), "fromRanges": [span(1, 0, 1)]}]
        case "textDocument/rename":
            return renamed(uri, params["newName"])
        case "textDocument/hover":
            os._exit(7)


while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
    method, params = message["method"], message.get("params", {})
    if method in ("textDocument/didOpen", "textDocument/didChange"):
        texts[params["textDocument"]["uri"]] = params.get("contentChanges", [params["textDocument"]])[0][
            "text"
        ]
    elif "id" in message:
        send(id=message["id"], result=answer(method, params))
