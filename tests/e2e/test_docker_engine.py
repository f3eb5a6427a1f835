"""Finding an engine and agreeing with it, on stand-ins for the engines that this machine does not have."""

import hashlib
import json
import socket
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import pytest

from tests.support.swarm import agent


@contextmanager
def stand_in(path, version, **info):
    """An engine with nothing in it, which refuses every change; yields the requests that it gets."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(f"{self.command} {self.path}")
            self.rfile.read(int(self.headers.get("content-length", 0)))
            route = self.path.partition("?")[0].split("/", 2)[-1]
            replies = {
                "info": {"ServerVersion": "29.0.0", **info},
                "containers/json": [],
                "networks": [],
                "volumes": {},
            }
            known = route in replies or route == "_ping" or route.startswith("images/agentd:")
            self.send_response(200 if known else 404)
            self.send_header("API-Version", version)
            self.end_headers()
            self.wfile.write(json.dumps(replies.get(route, {"message": "not here"})).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(socketserver.ThreadingUnixStreamServer):
        request_queue_size = 64

    with Server(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield seen
        server.shutdown()
    path.unlink()


@pytest.fixture
def path(swarm, tmp_path_factory):
    """Where `swarm`, which runs the sanitized build, looks for its engine."""
    path = tmp_path_factory.mktemp("e") / "engine.sock"
    swarm.env["DOCKER_HOST"] = f"unix://{path}"
    swarm.write({"solo": agent("solo")})
    return path


def test_an_engine_that_cannot_be_used_is_named_with_a_remedy(swarm, path):
    def refusal(**env):
        return swarm.ctl("up", status=1, env=env).stderr

    assert str(path) in refusal() and "--runtime process" in refusal()
    assert "not a local socket" in refusal(DOCKER_HOST="ssh://builder")
    assert 'context "gone" does not exist' in refusal(DOCKER_HOST="", DOCKER_CONTEXT="gone")
    with stand_in(path, "1.40"):
        assert "upgrade to Docker 20.10" in refusal()
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
        assert "Connection refused" in refusal()


@pytest.mark.parametrize(("offered", "used"), [("1.41", "1.41"), ("1.53", "1.44"), ("1.100", "1.44")])
def test_the_current_context_is_followed_and_the_version_agreed(swarm, path, offered, used):
    folder = swarm.home / ".docker/contexts/meta" / hashlib.sha256(b"work").hexdigest()
    folder.mkdir(parents=True)
    (folder / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": f"unix://{path}"}}}))
    (swarm.home / ".docker/config.json").write_text('{"currentContext": "work"}')
    with stand_in(path, offered, SecurityOptions=["name=rootless"]) as seen:
        report = swarm.ctl("doctor", status=None, env={"DOCKER_HOST": ""}).stdout
    assert f"rootless engine 29.0.0 at {path}" in report
    assert {request.split("/")[1] for request in seen} == {"_ping", f"v{used}"}


def test_docker_desktop_cannot_lend_the_hosts_programs(swarm, path):
    with stand_in(path, "1.50", OperatingSystem="Docker Desktop", Name=socket.gethostname()) as seen:
        swarm.write({"solo": agent("solo", toolsets=[{"type": "shell"}])}).ctl("up", status=1)
        assert "POST /v1.44/images/create?fromImage=python&tag=3.12-slim" in seen
        swarm.write({"solo": agent("solo", toolsets=[{"type": "shell"}], image="host")})
        assert "needs an engine on this machine" in swarm.ctl("up", status=2).stderr
