"""A handoff to an agent of the swarm whose stream is not what an agentd sends."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.model_server import say
from tests.support.swarm import agent
from tests.support.teams import transfer

EVENT = {"type": "CUSTOM", "name": "notice", "value": {}, "agent": "aide", "trace_id": "0" * 32}


class SendsOneEvent(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"id: 0.1\ndata: {json.dumps(self.server.event)}\n\n".encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def peer():
    with ThreadingHTTPServer(("127.0.0.1", 0), SendsOneEvent) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("missing", ["type", "agent", "trace_id"])
def test_an_event_without_its_header_fails_the_handoff(swarm, model, peer, missing):
    peer.event = {key: value for key, value in EVENT.items() if key != missing}
    model.script("lead", [transfer("aide"), say("gave up")])
    swarm.up({"lead": agent("lead", collaborators=["aide"]), "aide": agent("aide")})
    link = {"url": f"http://127.0.0.1:{peer.server_port}", "token": "not-a-real-token"}
    swarm.http.patch("/spec", json={"peers": {"aide": link}}).raise_for_status()

    assert swarm.invoke()["result"] == "gave up"
    assert "without a type, agent or trace_id" in model.requests("lead")[-1].results[0].text
