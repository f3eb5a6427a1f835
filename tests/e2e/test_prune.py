"""Pruning while the swarm is at work."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.model_server import call, calls, say
from tests.support.swarm import agent, wait_for


def test_a_message_that_comes_during_a_prune_keeps_its_whole_thread(swarm, model):
    model.on("lead", lambda request: calls(call("handoff", agent="writer")))
    swarm.up(
        {"lead": agent("lead", handoffs=["writer"]), **{name: agent(name) for name in ("writer", "slow")}}
    )
    model.on("writer", lambda request: say("noted"))
    for thread, message in [("kept", "plum"), ("idle", "pear"), ("kept", "fig")]:
        swarm.invoke(message, thread_id=thread)

    # The prune has asked which trees are at work, and waits for the last agent's answer.
    pid = swarm.pid("slow")
    with ThreadPoolExecutor() as pool:
        os.kill(pid, signal.SIGSTOP)
        try:
            pruning = pool.submit(swarm.json, "prune", "--older-than", "0s")
            wait_for(lambda: swarm.http.get("/agents/lead/audit?action=prune").json()["entries"])
            swarm.invoke("lime", thread_id="kept")
        finally:
            os.kill(pid, signal.SIGCONT)
    assert pruning.result() == {"runs": 2}

    swarm.invoke("what did I say?", thread_id="kept")
    heard = str(model.requests("writer")[-1].body)
    assert [heard.count(word) for word in ("plum", "fig", "lime", "pear")] == [1, 1, 1, 0]
    assert [len(swarm.http.get(f"/agents/{name}/runs").json()["runs"]) for name in ("lead", "writer")] == [
        4,
        4,
    ]
