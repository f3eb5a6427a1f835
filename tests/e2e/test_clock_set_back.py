"""The system's clock is set back by an hour in the middle of a run."""

import shutil
import subprocess

import pytest

from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import ROOT, SANITIZED_BIN, agent


def durations(value):
    if isinstance(value, dict):
        yield from ([value["duration_ms"]] if value.get("duration_ms") is not None else [])
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from durations(item)


def programs_with_shifted_clock(folder, switch):
    """A daemon gets none of swarmctl's environment, so a script stands in for it."""
    folder.mkdir()
    library, source = folder / "shifted_clock.so", ROOT / "tests/support/shifted_clock.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    shutil.copy(SANITIZED_BIN / "swarmctl", folder)
    variables = f"LD_PRELOAD={library} CLOCK_SET_BACK={switch}"
    (folder / "agentd").write_text(f'#!/bin/sh\n{variables} exec {SANITIZED_BIN}/agentd "$@"\n')
    (folder / "agentd").chmod(0o755)
    return folder


@pytest.mark.parametrize("restarts", [False, True])
def test_durations_stay_true(make_swarm, model, tmp_path, restarts):
    is_set_back, gate = tmp_path / "set-back", Gate()
    swarm = make_swarm(bin_dir=programs_with_shifted_clock(tmp_path / "bin", is_set_back))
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
