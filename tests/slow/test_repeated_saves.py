"""The engine doubles its wait before each quick restart, which would reach 51 seconds by the tenth."""

import time

from tests.support.swarm import agent, wait_for
from tests.support.tool_calls import shell


def test_tools_are_soon_back_however_often_the_agentfile_is_saved(docker_swarm, model):
    swarm = docker_swarm
    swarm.up({"dev": agent("dev", toolsets=[{"type": "shell"}])})
    daemon, file, draft = swarm.pid("dev"), swarm.dir / "agentfile.yaml", swarm.dir / "draft"
    for _ in range(10):
        began = time.monotonic()
        draft.write_text(file.read_text())
        draft.rename(file)
        wait_for(lambda: "Read-only" in shell(swarm, model, "touch agentfile.yaml"), what="the tools")
        assert time.monotonic() - began < 20
    assert swarm.pid("dev") == daemon
