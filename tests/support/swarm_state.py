"""Looks behind swarmctl, at what a swarm has on this machine and in the engine."""

import json
from pathlib import Path

from tests.support.engine import Engine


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


def spoil_journal(swarm, name):
    """Overwrites the journal of an agent that is not running."""
    junk = "a letter, saved over the journal by mistake " * 200
    if swarm.runtime == "process":
        for path in agent_dir(swarm, name).glob("state/journal.db*"):
            path.write_text(junk)
        return
    with Engine() as engine:
        owned = engine.owned_by(swarm.name)
        (volume,) = (found["Name"] for found in owned["volumes"] if f"-{name}-journal" in found["Name"])
        script = f'for file in /journal/journal.db*; do echo "{junk}" > "$file"; done'
        body = {
            "Image": owned["containers"][0]["Image"],
            "Entrypoint": ["/agentd-program/busybox", "sh", "-c", script],
            "HostConfig": {"Binds": [f"{volume}:/journal"], "NetworkMode": "none"},
        }
        helper = engine.call("POST", "/containers/create", body).json()["Id"]
        try:
            engine.call("POST", f"/containers/{helper}/start")
            assert engine.call("POST", f"/containers/{helper}/wait").json()["StatusCode"] == 0
        finally:
            engine.call("DELETE", f"/containers/{helper}", force=1, v=1)
