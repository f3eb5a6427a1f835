"""A handoff waits for a child that cannot take it yet, and says so."""

from tests.support.events import custom, events_of
from tests.support.model_server import Gate, say
from tests.support.swarm import agent, wait_for
from tests.support.swarm_state import set_memory_cap, used_memory
from tests.support.teams import transfer


def test_a_child_that_lacks_memory_is_waited_for(swarm, model):
    gate = Gate()
    model.on("aide", lambda request: say(gate, "older") if request.last_user == "hold" else say("helped"))
    model.on("lead", lambda request: say(request.results[0].text) if request.turn else transfer("aide"))
    aide = agent("aide", runtime={"resources": {"memory": "512Mi"}})
    swarm.up(
        {"lead": agent("lead", collaborators=["aide"]), "aide": aide}, limits={"reconnect_timeout": "1ms"}
    )
    swarm.invoke("hold", agent="aide", detach=True)
    gate.wait_reached()
    set_memory_cap(swarm, "aide", used_memory(swarm, "aide") * 13 // 10)
    refusal = swarm.ctl("invoke", "--agent", "aide", "new work", status=1).stderr
    assert "out of memory" in refusal and "lost" not in refusal
    patient, cancelled = (swarm.invoke(detach=True)["trace_id"] for _ in range(2))
    for run in patient, cancelled:
        (wait,) = wait_for(lambda run=run: swarm.run(run).get("waiting_for"))
        assert wait["reason"] == "memory" and "aide is out of memory" in wait["message"]
    assert swarm.http.post(f"/runs/{cancelled}/cancel").json()["status"] == "cancelled"
    gate.open()
    assert swarm.wait(patient)["result"].endswith("helped")
    for run in patient, cancelled:
        assert ["message" in wait for wait in custom(events_of(swarm, run), "waiting")][:2] == [True, False]
    assert len(model.requests("aide")) == 2
