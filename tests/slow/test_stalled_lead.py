"""Near the memory cap, a run that makes no progress is passed over after 15 seconds."""

from tests.e2e.test_memory_cap import capped
from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import wait_for
from tests.support.swarm_state import set_memory_cap, used_memory


def test_a_stalled_run_does_not_keep_the_others_waiting(swarm, model):
    gates = {"stalled": Gate(), "second": Gate()}

    def answer(request):
        if request.turn:
            return say("done")
        return calls(call("think", thought="hm"), chunks=[gates[request.last_user]])

    model.on("dev", answer)
    swarm.up({"dev": capped("dev", 512, toolsets=[{"type": "think"}])})
    stalled, second = (swarm.invoke(name, detach=True)["trace_id"] for name in gates)
    for gate in gates.values():
        gate.wait_reached()
    set_memory_cap(swarm, "dev", used_memory(swarm, "dev") // 2)
    gates["second"].open()
    wait_for(lambda: swarm.run(second).get("waiting_for"))
    wait_for(lambda: swarm.run(second)["status"] == "completed", seconds=25)
    assert swarm.run(stalled)["status"] == "running"
    gates["stalled"].open()
    assert swarm.wait(stalled)["result"] == "done"
