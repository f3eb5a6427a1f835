"""Defines, starts and waits for Tasks."""

import io
import zipfile

import httpx

from tests.support.swarm import wait_for

HOLD = "touch started; until [ -e go ]; do sleep 0.02; done"


def task(agent, *steps, outputs=(), **keys):
    """A step that is text is a command."""
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {"agent": agent, "steps": steps, "outputs": list(outputs), **keys}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def start(swarm, name, materials=None, headers=None, **params):
    response = swarm.http.post(f"/tasks/{name}/runs", content=materials, params=params, headers=headers)
    assert response.status_code == 202, response.text
    return response.json()


def until(swarm, run, condition):
    def reached():
        try:
            now = swarm.http.get(f"/task-runs/{run['id']}").json()
        except httpx.TransportError:
            return None
        return condition(now) and now

    return wait_for(reached, 30, f"the Task run {run['id']}")


def ended(swarm, run):
    return until(swarm, run, lambda now: now["status"] not in ("running", "waiting"))


def do(swarm, name, materials=None, **params):
    return ended(swarm, start(swarm, name, materials, **params))


def output(swarm, run, path):
    response = swarm.http.get(f"/task-runs/{run['id']}/outputs/{path}")
    assert response.status_code == 200, response.text + log(swarm, run)
    return response.content


def log(swarm, run):
    return swarm.http.get(f"/task-runs/{run['id']}/log").raise_for_status().text


def folder(swarm, run):
    """For an agent whose workspace is the project's folder of its name."""
    return swarm.dir / run["agent"] / "task-runs" / run["id"]


def held(swarm, run):
    """Waits until the run's HOLD step has begun, and gives what lets it go on."""
    wait_for((folder(swarm, run) / "started").exists, what="the step to begin")
    return (folder(swarm, run) / "go").touch


def audit(swarm, action):
    return swarm.http.get("/audit", params={"action": action, "limit": 1000}).json()["entries"][::-1]
