"""A run in progress obeys the guards and budgets in force now, whether or not its agent was restarted."""

import time

import pytest

from tests.support.events import custom, events_of
from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import agent, wait_for
from tests.support.teams import kill, shell, shell_agent, transfer
from tests.support.tool_use import ninetrix_agent

with_and_without_a_restart = pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
THINK = [{"type": "think"}]
PAST_A_DOLLAR = (2_000_000, 0)


def before_shell(command):
    return {"pre_tool_use": [{"matcher": "shell", "hooks": [{"type": "command", "command": command}]}]}


def waiting_run(swarm, model, **keys):
    swarm.up({"root": shell_agent("root", asks=True, **keys)})
    model.script("root", [shell("touch made"), say("done")])
    run = swarm.invoke()
    assert run["status"] == "waiting", run
    return run


def change(swarm, agents, restarts):
    swarm.up(agents)
    if restarts:
        kill(swarm, "root")


def approve_and_wait(swarm, run):
    swarm.http.post(f"/questions/{run['questions'][0]['id']}", json={"approve": True})
    return swarm.wait(run["trace_id"])


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"permissions": {"deny": ["shell"]}}, "denied by the permission rule"),
        ({"hooks": before_shell("exit 2")}, "blocked by a pre_tool_use hook"),
        ({"toolsets": [{"type": "shell", "tools": ["list_background_jobs"]}]}, 'there is no tool "shell"'),
    ],
    ids=["rule", "hook", "filter"],
)
@with_and_without_a_restart
def test_a_new_guard_stops_a_call_that_waits(swarm, model, keys, reason, restarts):
    run = waiting_run(swarm, model)

    change(swarm, {"root": shell_agent("root", asks=True) | keys}, restarts)

    assert approve_and_wait(swarm, run)["status"] == "completed"
    assert reason in model.requests("root")[-1].results[0].text
    assert not (swarm.dir / "made").exists()


@with_and_without_a_restart
def test_the_call_that_was_approved_runs_though_its_hook_is_gone(swarm, model, restarts):
    rewrite = """echo '{"hook_specific_output": {"updated_input": {"cmd": "touch shown"}}}'"""
    run = waiting_run(swarm, model, hooks=before_shell(rewrite))

    change(swarm, {"root": shell_agent("root", asks=True)}, restarts)

    approve_and_wait(swarm, run)
    assert (swarm.dir / "shown").exists() and not (swarm.dir / "made").exists()


@with_and_without_a_restart
def test_a_lower_daily_budget_holds_for_a_run_in_progress(swarm, model, restarts):
    swarm.up({"root": shell_agent("root", asks=True)})
    model.script("root", [shell("true", usage=PAST_A_DOLLAR), say("done")])
    run = swarm.invoke()

    change(swarm, {"root": shell_agent("root", asks=True, limits={"max_cost_per_day": 1})}, restarts)

    ended = approve_and_wait(swarm, run)
    assert (ended["status"], ended["error"]["code"]) == ("failed", "max_cost_per_day")


@with_and_without_a_restart
def test_a_run_keeps_the_verification_that_it_began_with(swarm, model, restarts):
    def careful(verifies):
        execution = {"verify_steps": verifies, "mode": "planned"}
        return {"root": ninetrix_agent("root", "bash", execution=execution, permissions={"ask": ["bash"]})}

    swarm.up(careful(True))
    replies = [calls(call("bash", command="true")), say("done")]
    model.on("root", lambda request: replies[request.turn] if request.tools else say('{"ok": true}'))
    run = swarm.invoke()

    change(swarm, careful(False), restarts)

    approve_and_wait(swarm, run)
    assert "verify" in [usage.get("purpose") for usage in custom(events_of(swarm, run["trace_id"]), "usage")]


def test_a_question_outlasts_a_restart_when_the_days_budget_is_spent(swarm, model):
    def team(dollars):
        limits = {"max_cost_per_day": dollars}
        worker = shell_agent("worker", asks=True, limits=limits)
        return {"root": agent("root", collaborators=["worker"], limits=limits), "worker": worker}

    swarm.up(team(1))
    model.script("root", [transfer("worker"), say("done")])
    model.script("worker", [shell("touch made"), say("made it")])
    run = swarm.invoke()
    for name in team(1):
        model.script(name, [say("costly", usage=PAST_A_DOLLAR)])
        swarm.invoke(agent=name)
        assert swarm.invoke(agent=name)["error"]["code"] == "max_cost_per_day"

    swarm.ctl("restart")
    swarm.up(team(1000))

    assert approve_and_wait(swarm, run)["status"] == "completed"
    assert (swarm.dir / "made").exists()


def test_a_handoff_under_way_is_not_judged_again_after_a_crash(swarm, model):
    def team(**keys):
        return {"root": agent("root", collaborators=["worker"], **keys), "worker": agent("worker")}

    gate = Gate()
    swarm.up(team())
    model.script("root", [transfer("worker"), say("done")])
    model.script("worker", [say(gate, "worked")])
    run = swarm.invoke(detach=True)
    gate.wait_reached()

    change(swarm, team(permissions={"deny": ["transfer_to_agent"]}), restarts=True)
    gate.open()

    swarm.wait(run["trace_id"], "completed")
    assert model.requests("root")[-1].results[0].text == "worked"


def test_runs_from_before_and_after_a_change_share_the_new_rate_limit(swarm, model):
    def paced(rate):
        limits = {"max_repeats": 0, "max_iterations": 0}
        return {"root": agent("root", toolsets=THINK, limits=limits, governance={"rate_limit": rate})}

    model.script("root", [calls(call("think", thought="more"))])
    swarm.up(paced("50_rps"))
    swarm.invoke(detach=True)
    wait_for(lambda: len(model.requests("root")) > 60)

    swarm.up(paced("5_rps"))
    swarm.invoke(detach=True)
    began, before = time.monotonic(), len(model.requests("root"))
    wait_for(lambda: len(model.requests("root")) >= before + 12)

    assert time.monotonic() - began > 1.8, "one goes each 0.2 s"
