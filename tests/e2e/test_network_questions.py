"""What the model and the user see of the network policy: refusals, questions and the list of hosts."""

import json
import os
import signal

import pytest
import yaml

from tests.support import tasks
from tests.support.network_team import (
    ASKING,
    FETCH,
    LISTED,
    SHELL,
    curl,
    fetch,
    fetching_server,
    member,
    shell,
    team_on_internet,
)
from tests.support.swarm import wait_for
from tests.support.terminal import Terminal
from tests.support.users import add_user

HOOK = {
    "pre_tool_use": [
        {"matcher": "fetch", "hooks": [{"type": "command", "command": curl("hook.test") + "; true"}]}
    ]
}


def line_for(entry):
    return f'`network: {{allow: ["{entry}"]}}`'


@pytest.fixture(scope="module")
def runtime():
    """tests/slow repeats these tests in containers."""
    return "process"


@pytest.fixture(scope="module")
def team(tmp_path_factory, runtime):
    with team_on_internet(tmp_path_factory.mktemp("team"), runtime) as team:
        team.listed, team.denied = team.site("listed.test"), team.site("denied.test")
        servers = fetching_server("web"), fetching_server("needy", "http://start.test/")
        team.agents = {
            "lead": member("lead", "none", sub_agents=["asker"]),
            "asker": member("asker", ASKING, SHELL, FETCH, servers[0]),
            "strict": member("strict", LISTED, SHELL, FETCH, servers[1], hooks=HOOK),
        }
        team.tasks = {"pull": tasks.task("asker", curl("task.test"))}
        team.swarm.up(team.agents, tasks=team.tasks)
        yield team


def test_a_refusal_names_the_host_and_the_line_to_its_own_call_only(team):
    unlisted = team.site("unlisted.test")
    direct = "python3 -c \"import socket; socket.create_connection(('db.test', 5432))\" 2>/dev/null; true"
    commands = [f"{curl('unlisted.test')}; true", curl("denied.test"), curl("listed.test"), direct]
    runs = [team.start("strict", shell(f"sleep 0.2; {command}")) for command in commands]
    (refused,), (denied,), (reached,), (unproxied,) = map(team.results, runs)
    assert line_for("unlisted.test") in refused and refused.count("[network]") == 1
    assert "denied.test:80" in denied and "network.deny" in denied and "unlisted" not in denied
    assert reached == "page of listed"
    assert line_for("db.test:5432") in unproxied
    assert not unlisted.seen and not team.denied.seen and "unlisted.test" not in team.net.lookups
    assert [team.verdicts(run) for run in runs[:3]] == [
        [("shell", "unlisted.test", "refused")],
        [("shell", "denied.test", "denied")],
        [("shell", "listed.test", "allowed")],
    ]


def test_the_user_hears_of_a_refusal_in_the_terminal(team):
    message = json.dumps([[shell(f"{curl('seen.test')}; true")]])
    done = team.swarm.ctl("invoke", "--yolo", "--agent", "strict", message)
    assert "shell: the connection to seen.test:80 was refused" in done.stderr
    assert line_for("seen.test") in done.stderr


def test_a_flood_of_hosts_is_cut_short(team):
    run = team.start("strict", shell(f"{curl('flood[1-40].test')}; {curl('listed.test')}"))
    (result,) = team.results(run)
    assert result.count("[network]") == 9 and "more connections were refused" in result
    assert len(team.verdicts(run)) == 10 and ("shell", "listed.test", "allowed") in team.verdicts(run)


def test_refusals_without_a_call_are_in_the_trace_status_and_logs(team):
    run = team.start("strict", fetch("http://listed.test/"))
    assert team.results(run) == ["page of listed"]
    assert ("a pre_tool_use hook", "hook.test", "refused") in team.verdicts(run)
    assert line_for("start.test") in team.swarm.ctl("status", status=None).stdout
    assert line_for("start.test") in team.swarm.logs()
    task_run = tasks.ended(team.swarm, tasks.start(team.swarm, "pull"))
    assert task_run["status"] == "failed" and line_for("task.test") in tasks.log(team.swarm, task_run)


def test_a_job_refused_between_runs_is_told_to_its_own_thread(team):
    job = f"until [ -e go ]; do sleep 0.02; done; {curl('job.test')}"
    team.use("strict", ["run_background_job", {"cmd": job}], thread_id="job")
    (team.swarm.dir / "go").touch()
    wait_for(lambda: team.counts("job.test"))
    assert team.use("strict", shell("echo other"), thread_id="other") == ["other\n"]
    first, second = team.use("strict", shell("echo 1"), shell("echo 2"), thread_id="job")
    assert "left running" in first and line_for("job.test") in first and second == "2\n"


def test_one_question_holds_many_connections_and_stops_the_clock(team):
    site = team.site("many.test")
    run = team.start("asker", shell(f"for n in 1 2 3; do {curl('many.test')} & done; wait", timeout=1))
    wait_for(lambda: team.counts("many.test") == {"asked": 3})
    question = team.question(run)
    assert (question["kind"], question["host"]) == ("approval", "many.test")
    wait_for(lambda: team.trace(run)["duration_ms"] > 1500)
    assert not site.seen and "many.test" not in team.net.lookups
    assert team.settle(run, approve=True) == question
    assert team.results(run) == ["page of many" * 3]
    assert team.verdicts(run) == [("shell", "many.test", "approved")]
    assert team.counts("many.test") == {"approved": 3}


def test_an_answer_holds_for_its_run_and_always_for_its_user_s_thread(team):
    team.site("held.test")
    twice = shell(curl("held.test")), fetch("http://held.test/")
    run = team.start("asker", *twice, thread_id="held")
    team.settle(run, approve=False, reason="not today")
    assert all("not today" in result and "held.test" in result for result in team.results(run))
    for always in [False, True]:
        run = team.start("asker", *twice, thread_id="held")
        team.settle(run, approve=True, always=always)
        assert team.results(run) == ["page of held"] * 2
    assert team.use("asker", *twice, thread_id="held") == ["page of held"] * 2
    with team.net.on_host():
        ann = add_user(team.swarm, "ann", "asker")
        assert ann.http.get("/agents/asker/network").status_code == 403
        run = ann.invoke(json.dumps([[fetch("http://held.test/")]]), "asker", thread_id="held")
        team.settle(run["trace_id"], approve=True, always=True)  # of the call, which allows no host
    wait_for(lambda: team.question(run["trace_id"]).get("host") == "held.test")
    team.swarm.ctl("cancel", run["trace_id"])
    assert team.swarm.wait(run["trace_id"])["questions"] == []


def test_an_answer_opens_no_private_address_and_no_denied_host(team):
    inner = team.site("inner.test", private=True)
    run = team.start("asker", shell("; ".join(map(curl, ["denied.test", inner.address, "inner.test"]))))
    assert team.settle(run, approve=True)["host"] == "inner.test"
    (result,) = team.results(run)
    assert result.count("private or link-local") == 2 and not inner.seen and not team.denied.seen


def test_a_program_that_gives_up_keeps_the_question_through_a_tree_and_a_terminal(team):
    team.site("late.test")
    work = [[shell(f"{curl('late.test', '-m 0.1')}; touch gave-up")], [shell(curl("late.test"))]]
    handoff = ["transfer_task", {"agent": "asker", "task": json.dumps(work), "expected_output": ""}]
    terminal = Terminal(team.swarm, "invoke", "--yolo", json.dumps([[handoff]]))
    terminal.expect_exact("asker wants to connect to late.test")
    wait_for((team.swarm.dir / "gave-up").exists)
    terminal.reply("Allow it?", "y")
    assert terminal.finish() == 0
    assert "Try again" in terminal.screen and "page of late" in terminal.screen


def test_a_question_survives_a_crash(team):
    site = team.site("crash.test")
    run = team.start("asker", shell(f"echo once >> effects; {curl('crash.test')}"), shell(curl("crash.test")))
    question, pid = team.question(run), team.swarm.pid("asker")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: team.swarm.pid("asker") not in (pid, None))
    assert team.settle(run, approve=True) == question
    interrupted, retried = team.results(run)
    assert "interrupted by a restart" in interrupted and "Try again" in interrupted
    assert retried == "page of crash" and len(site.seen) == 1
    assert (team.swarm.dir / "effects").read_text() == "once\n"
    assert team.counts("crash.test") == {"approved": 2}


def test_a_shared_server_never_carries_an_answer_to_another_thread(team):
    site = team.site("shared.test")
    get = ["web_get", {"url": "http://shared.test/"}]
    for approve in [True, False]:
        run = team.start("asker", get)
        team.settle(run, approve=approve)
        assert ("page of shared" in team.results(run)[0]) == approve
    holder = team.start("asker", ["web_hold", {}])
    wait_for((team.swarm.dir / "holding").exists)
    (beside,) = team.use("asker", get)
    (team.swarm.dir / "holding").unlink()
    assert "another conversation" in beside and len(site.seen) == 1
    assert "shared.test" not in team.results(holder)[0] + json.dumps(team.trace(holder))


def test_a_host_may_become_a_secret_while_its_question_is_open(team):
    host = "classified-name.test"
    team.site(host)
    run = team.start("asker", shell(curl(host)))
    team.question(run)
    team.swarm.env["PLACE"] = host
    asker = {**team.agents["asker"], "network": {**ASKING, "credentials": {"PLACE": ["other.test"]}}}
    team.swarm.up({**team.agents, "asker": asker}, tasks=team.tasks)
    team.settle(run, approve=True)
    (result,) = team.results(run)
    later = team.start("asker", shell(curl("classified''-name.test")))
    assert "its name holds a secret" in team.results(later)[0]
    assert host not in result + json.dumps(team.trace(later))


def test_the_printed_list_suffices_and_settles_an_open_question(team):
    team.site("pasted.test")
    team.use("strict", shell(curl("pasted.test")))
    waiting = team.start("asker", shell(curl("pasted.test")))
    team.question(waiting)
    assert "pasted.test:80" in team.swarm.ctl("network").stdout
    pasted = yaml.safe_load(team.swarm.ctl("network", "--allow").stdout)
    assert "denied.test" not in pasted["network"]["allow"]
    agents = {name: {**agent, **pasted} for name, agent in team.agents.items()}
    team.swarm.up(agents, tasks=team.tasks)
    assert team.results(waiting) == team.use("strict", shell(curl("pasted.test"))) == ["page of pasted"]
