"""MCP and language servers for an agent to use, and a model that calls whatever tools a test names."""

import fcntl
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.model_server import Call, calls, say
from tests.support.swarm import ROOT, agent, wait_for

HERE = Path(__file__).parent
ENVIRONMENTS = ROOT / "build/peers"
SYSTEM_PYTHON = "/usr/bin/python3"


def environment(name):
    """The Python environment of NAME.txt, made with the system's Python, which every sandbox has."""
    ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
    with open(ENVIRONMENTS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = [ROOT / "scripts/make-venv", ENVIRONMENTS / name, HERE / f"{name}.txt"]
        subprocess.run(command, env={**os.environ, "PATH": "/usr/bin:/bin"}, check=True)
    return ENVIRONMENTS / name


def python_in(name, *args):
    """The command and arguments of a toolset that runs in one of those environments."""
    environment(name)
    return {"command": f"/peers/{name}/bin/python", "args": list(args)}


def scripted(*args, **keys):
    """A toolset on scripted_mcp.py."""
    return {"type": "mcp", "command": SYSTEM_PYTHON, "args": ["/servers/scripted_mcp.py", *args], **keys}


def with_peers(*toolsets, **keys):
    """An agent named root that works in the project's folder, and sees this folder and the environments."""
    ENVIRONMENTS.mkdir(parents=True, exist_ok=True)
    volumes = [
        {"host_path": str(source), "container_path": target, "read_only": True}
        for source, target in [(ENVIRONMENTS, "/peers"), (HERE, "/servers")]
    ]
    return {"root": agent("root", toolsets=list(toolsets), volumes=volumes, workspace=".", **keys)}


@contextmanager
def sdk_http_server(name):
    """sdk_server.py in one environment, on loopback. Yields its URL, under which are /mcp and /sse."""
    command = [environment(name) / "bin/python", "-B", HERE / "sdk_server.py", "http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


class Caller:
    """Has the agent `root` call tools: a run makes the calls in its message, and gives their results."""

    def __init__(self, swarm, model):
        self.swarm, self.model = swarm, model
        model.on("root", self._reply)

    @staticmethod
    def _reply(request):
        wanted = json.loads(request.last_user)
        if request.turn == 0 and wanted:
            return calls(*(Call(name, arguments) for name, arguments in wanted))
        return say(json.dumps([result.text for result in request.results] if wanted else request.tools))

    def start(self, tool, /, **arguments):
        """Returns the trace id at once."""
        return self.swarm.invoke(json.dumps([[tool, arguments]]), yolo=True, detach=True)["trace_id"]

    def result(self, trace_id):
        run = self.swarm.wait(trace_id, seconds=60)
        assert run["status"] == "completed", run
        return json.loads(run["result"])[0]

    def __call__(self, tool, /, **arguments):
        return self.result(self.start(tool, **arguments))

    def offered(self):
        return json.loads(self.swarm.invoke("[]")["result"])

    def missing(self):
        return self.swarm.http.get("/status").json().get("missing_tools") or []

    def question(self, trace_id, after=None):
        def asked():
            questions = self.swarm.run(trace_id).get("questions", [])
            return next((one for one in questions if not after or one["id"] != after["id"]), None)

        return wait_for(asked, what="a question")

    def settle(self, question, **body):
        self.swarm.http.post(f"/questions/{question['id']}", json=body).raise_for_status()
