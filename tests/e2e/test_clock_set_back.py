"""The system's clock is set back by an hour in the middle of a run."""

import subprocess

import pytest

from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import ROOT, agent


def durations(value):
    if isinstance(value, dict):
        yield from ([value["duration_ms"]] if value.get("duration_ms") is not None else [])
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from durations(item)


@pytest.mark.parametrize("restarts", [False, True])
def test_durations_stay_true(swarm, model, tmp_path, restarts):
    library, is_set_back, gate = tmp_path / "shifted_clock.so", tmp_path / "set-back", Gate()
    subprocess.run(
        ["gcc", "-shared", "-fPIC", ROOT / "tests/support/shifted_clock.c", "-o", library], check=True
    )
    swarm.env |= {"LD_PRELOAD": str(library), "CLOCK_SET_BACK": str(is_set_back)}
    handoff = call("transfer_to_agent", agent="aide", message="go")
    model.script("lead", [calls(handoff, chunks=[gate]), say(0.2, "done")])
    swarm.up({"lead": agent("lead", collaborators=["aide"]), "aide": agent("aide")})
    before = swarm.invoke(detach=True)
    gate.wait_reached()
    is_set_back.touch()
    if restarts:
        swarm.ctl("restart")
    assert swarm.run(before["trace_id"])["duration_ms"] >= 0
    gate.open()
    run = swarm.wait(before["trace_id"])
    assert swarm.invoke(agent="aide")["started_at"] < before["started_at"], "the clock was not set back"
    assert run["status"] == "completed" and run["duration_ms"] >= 200
    views = [swarm.http.get(path).json() for path in (f"/traces/{run['trace_id']}", "/runs")]
    assert all(0 <= ms < 600_000 for ms in durations(views))
    assert "done" in swarm.ctl("trace", run["trace_id"]).stdout
