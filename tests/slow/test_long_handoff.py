"""A handoff may be silent for longer than any HTTP timeout on its way."""

from tests.support.model_server import say
from tests.support.swarm import agent
from tests.support.teams import shell, shell_agent, transfer

SILENCE_S = 125  # the server closes an idle connection after 120


def test_a_silent_handoff_still_answers(swarm, model):
    model.script("lead", [transfer("worker"), say("lead done")])
    model.script("worker", [shell(f"sleep {SILENCE_S}; echo slept"), say("worker done")])
    team = {"lead": agent("lead", collaborators=["worker"]), "worker": shell_agent("worker")}
    swarm.up(team, limits={"transfer_timeout": "10m"})

    run = swarm.http.post("/invoke", json={"message": "Go"}, timeout=300).json()

    assert run["result"] == "lead done"
    assert "slept" in model.requests("worker")[-1].results[0].text
    assert [result.text for result in model.requests("lead")[-1].results] == ["worker done"]
