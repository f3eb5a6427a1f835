"""Looks behind swarmctl, at what a swarm has on this machine and in the engine."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.engine import Engine, busybox_archive


def rows(swarm):
    return {row["name"]: row for row in swarm.json("status")["agents"]}


def home(swarm):
    return Path(swarm.env["AGENTFILE_HOME"])


def pool_path(swarm):
    return home(swarm) / f"pools/{swarm.name}.json"


def agent_dir(swarm, name=""):
    return home(swarm) / "process" / swarm.name / "agents" / name


def specs(swarm):
    """Of the process runtime's running agents."""
    return {path.parent.name: json.loads(path.read_text()) for path in agent_dir(swarm).glob("*/spec.json")}


def processes(swarm):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if str(agent_dir(swarm)).encode() in path.read_bytes():
                found.append(int(path.parent.name))
        except OSError:
            pass  # it has just ended
    return found


def tool_containers(swarm, name, roles=("tools", "sidecar")):
    """The ids of an agent's tool hosts in the docker runtime."""
    with Engine() as engine:
        labelled = [(one["Id"], one["Labels"]) for one in engine.owned_by(swarm.name)["containers"]]
    return [
        found
        for found, labels in labelled
        if labels.get("agentfile.agent") == name and labels["agentfile.role"] in roles
    ]


def tool_host_pids(swarm, name):
    """The first process of each of an agent's tool hosts."""
    if swarm.runtime == "docker":
        with Engine() as engine:
            return [engine.inspect(one)["State"]["Pid"] for one in tool_containers(swarm, name)]
    daemon = swarm.pid(name)
    supervisor = Path(f"/proc/{daemon}/stat").read_text().rpartition(")")[2].split()[1]
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    return [pid for pid in map(int, children) if pid != daemon]


def remains(swarm, stored=False):
    """Whatever of the swarm still exists; journals and workspaces count only with `stored`."""
    if swarm.runtime == "process":
        return [
            *processes(swarm),
            *specs(swarm),
            *(home(swarm).glob(f"process/{swarm.name}") if stored else []),
        ]
    with Engine() as engine:
        owned = engine.owned_by(swarm.name)
    return [*owned["containers"], *owned["networks"], *(owned["volumes"] if stored else [])]


def in_state_folder(swarm, name, script):
    """Runs a shell script beside the journal of an agent that is not running."""
    if swarm.runtime == "process":
        subprocess.run(["sh", "-ec", script], cwd=agent_dir(swarm, name) / "state", check=True)
        return
    with Engine() as engine, tempfile.TemporaryDirectory() as scratch:
        volumes = engine.owned_by(swarm.name)["volumes"]
        (volume,) = (found["Name"] for found in volumes if f"-{name}-journal" in found["Name"])
        body = {
            "Image": engine.import_image(f"shell-{swarm.name}:1", busybox_archive(Path(scratch))),
            "Entrypoint": ["/bin/busybox", "sh", "-ec", f"cd /journal; {script}"],
            "HostConfig": {"Binds": [f"{volume}:/journal"], "NetworkMode": "none"},
        }
        helper = engine.call("POST", "/containers/create", body).json()["Id"]
        try:
            engine.call("POST", f"/containers/{helper}/start")
            assert engine.call("POST", f"/containers/{helper}/wait").json()["StatusCode"] == 0
        finally:
            engine.call("DELETE", f"/containers/{helper}", force=1, v=1)


def spoil_journal(swarm, name):
    """Gives the journal the format 99, with which its agent refuses to start."""
    write_format = r"printf '\0\0\0\143' | busybox dd of=journal.db bs=1 seek=60 conv=notrunc"
    write_owner = "printf AGNT | busybox dd of=journal.db bs=1 seek=68 conv=notrunc"
    in_state_folder(swarm, name, f"busybox rm -f journal.db-wal; {write_format}; {write_owner}")


def used_memory(swarm, name):
    return swarm.http.get(f"/agents/{name}/status").json()["memory"]["used_bytes"]


def set_memory_cap(swarm, name, size):
    """Changes the cap without replacing the daemon."""
    settings = specs(swarm)[name]["settings"]
    settings["limits"]["max_memory_bytes"] = size
    assert swarm.http.patch(f"/agents/{name}/spec", json={"settings": settings}).status_code == 200
    time.sleep(0.2)  # a measurement is reused for 10 ms, and the last one counted this request's copies
