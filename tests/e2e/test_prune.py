"""Removing old runs: whole trees and whole threads, also while the swarm is at work."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

from tests.support.journal import journal_of
from tests.support.model_server import call, calls, say
from tests.support.swarm import agent, wait_for
from tests.support.teams import shell, shell_agent, transfer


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


def test_pruning_removes_only_whole_finished_trees(swarm, model):
    model.script("lead", [transfer("worker", "x" * 200_000), calls(call("shell", cmd="true")), say("done")])
    agents = {"lead": shell_agent("lead", asks=True, collaborators=["worker"]), "worker": agent("worker")}
    swarm.up(agents)

    def kept():
        pages = [swarm.http.get(f"/agents/{name}/runs").json()["runs"] for name in agents]
        return [sorted(run["root_trace_id"] for run in page) for page in pages]

    old = [swarm.invoke(yolo=True)["trace_id"] for _ in range(3)]
    waiting = swarm.invoke(thread_id=old[0])["trace_id"]
    assert swarm.json("prune", "--older-than", "1h") == {"runs": 0}
    wait_for(lambda: swarm.ctl("prune", "--older-than", "0s") and len(kept()[0]) < 3)
    assert kept() == [[old[0], waiting]] * 2

    swarm.ctl("cancel", waiting)
    swarm.up(agents, retention="1s")
    wait_for(lambda: kept() == [[], []], 60)
    swarm.ctl("down")
    assert journal_of(swarm, "worker").stat().st_size < 400_000


def test_a_pruned_thread_leaves_no_todos_or_approvals_behind(swarm, model):
    steps = [calls(call("create_todo", description="plum"), call("list_todos")), shell("true"), say("done")]
    model.script("solo", steps)
    swarm.up({"solo": agent("solo", toolsets=[{"type": "todo"}, {"type": "shell"}])})
    for _ in range(2):
        run = swarm.invoke(thread_id="k")
        assert model.requests("solo")[-1].results[1].text.count("plum") == 1
        swarm.http.post(f"/questions/{run['questions'][0]['id']}", json={"approve": True, "always": True})
        swarm.wait(run["trace_id"])
        wait_for(lambda: swarm.json("prune", "--older-than", "0s")["runs"])
