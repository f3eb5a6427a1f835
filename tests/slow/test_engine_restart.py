"""An engine of the test's own, in a network namespace, so that restarting it disturbs nobody."""

import contextlib
import ctypes
import os
import subprocess

import pytest

from tests.support.model_server import Gate, ModelServer, say
from tests.support.swarm import Swarm, agent, model_env, wait_for
from tests.support.teams import transfer

CLONE_NEWNET = 0x40000000


@pytest.fixture
def own_network():
    """This thread, and what it starts, sees only a loopback of its own."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0, "this test needs root"
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield
        assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def engine(folder):
    host = f"unix://{folder}/sock"
    (folder / "daemon.json").write_text("{}")
    places = {"config-file": "daemon.json", "data-root": "data", "exec-root": "run", "pidfile": "pid"}
    command = [
        "unshare",
        "--mount",
        "dockerd",
        "--host",
        host,
        "--storage-driver",
        "vfs",
        "--containerd-namespace",
        f"test{os.getpid()}",
    ]
    command += [f"--{option}={folder / name}" for option, name in places.items()]
    with (folder / "log").open("a") as log, subprocess.Popen(command, stderr=log) as daemon:
        try:
            wait_for(
                lambda: not subprocess.run(["docker", "-H", host, "ps"], capture_output=True).returncode, 60
            )
            yield host
        finally:
            daemon.terminate()


def test_a_tree_survives_an_engine_restart(own_network, tmp_path_factory):
    folder, gate = tmp_path_factory.mktemp("e"), Gate()
    with ModelServer() as model:
        model.script("lead", [transfer("worker"), say("lead done")])
        model.script("worker", [say(gate, "worker done")])
        with engine(folder) as host:
            swarm = Swarm(folder, "docker", {**model_env(model), "DOCKER_HOST": host})
            swarm.up({"lead": agent("lead", collaborators=["worker"]), "worker": agent("worker")})
            run = swarm.invoke(detach=True)
            gate.wait_reached()
        gate.open()
        with engine(folder), contextlib.closing(swarm):
            assert swarm.wait(run["trace_id"], seconds=60)["result"] == "lead done"
            assert len(swarm.http.get("/agents/worker/runs").json()["runs"]) == 1
        assert [len(model.requests(name)) for name in ("lead", "worker")] == [2, 2]
        assert model.requests("lead")[-1].results[0].text == "worker done"
