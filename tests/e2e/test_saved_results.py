"""Results that were too long to show stay for as long as their runs need them."""

import re

import pytest

from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import agent

KEPT = 50
COUNTER = {"type": "script", "shell": {"count": {"cmd": "seq 2000"}}}
WAYS = {
    "in a file": ({"type": "filesystem"}, lambda name: call("read_file", path=name)),
    "in the journal": ({"type": "think"}, lambda name: call("read_saved_result", file=name, offset=0)),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_live_run_keeps_its_result_and_an_ended_one_loses_it(swarm, model, way):
    (toolset, read), gate, names = WAYS[way], Gate(), {}

    def answer(request):
        name = request.last_user
        if name == "busy":
            return say("done") if request.turn else calls(*[call("count")] * KEPT)
        if request.turn == 0:
            return calls(call("count"))
        if request.turn == 1:
            names[name] = re.search(r"saved in (\S+)", request.results[0].text)[1]
            return (
                calls(read(names["live"]), read(names["ended"]), chunks=[gate]) if name == "live" else "done"
            )
        return say("done")

    model.on("dev", answer)
    swarm.up({"dev": agent("dev", toolsets=[COUNTER, toolset], limits={"max_tool_result_bytes": 2048})})
    swarm.invoke("ended", yolo=True)
    live = swarm.invoke("live", detach=True, yolo=True)["trace_id"]
    gate.wait_reached()
    assert swarm.invoke("busy", yolo=True)["status"] == "completed"
    gate.open()
    assert swarm.wait(live)["status"] == "completed"
    kept, removed = model.requests("dev")[-1].results
    assert "17\n" in kept.text and removed.text.startswith("Error")
