"""Questions about hosts in the dashboard and the adapters, from hooks and jobs, and in random crowds."""

import json
import random

import pytest
from playwright.sync_api import expect

from tests.support.browser import Visitor, chromium
from tests.support.model_server import Gate, call, calls, say
from tests.support.network_team import ASKING, FETCH, SHELL, curl, fetch, member, shell, team_on_internet
from tests.support.swarm import read_events, wait_for

ALLOWED = {"permissions": {"allow": ["shell"]}}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with team_on_internet(tmp_path_factory.mktemp("team")) as team:
        team.site("listed.test"), team.site("wanted.test")
        hook = {"type": "command", "command": f"{curl('wanted.test')} > hooked", "timeout": 1}
        agents = {
            "root": member("root", ASKING, SHELL, FETCH, **ALLOWED),
            "worker": member("worker", ASKING, SHELL, **ALLOWED),
            "hooked": member("hooked", ASKING, SHELL, hooks={"session_end": [hook]}),
        }
        team.swarm.up(agents)
        yield team


def test_the_dashboard_asks_and_shows_hosts(team):
    command = "; ".join(map(curl, ["listed.test", "denied.test", "wanted.test"]))
    with team.net.inside(), chromium() as browser:
        visitor = Visitor(browser, team.swarm)
        page = visitor.sign_in()
        run = team.start("root", shell(command))
        visitor.go(f"/runs/{run}")
        expect(page.get_by_role("heading", name="root wants to connect to wanted.test")).to_be_visible()
        visitor.press("Approve")
        assert "page of wanted" in team.results(run)[0]
        page.locator(".span[data-kind=tool]").click()
        hosts = ["listed.test:80Allowed", "denied.test:80Denied", "wanted.test:80Approved"]
        expect(page.locator(".hosts li")).to_have_text(hosts)
        visitor.go("/chat")
        page.get_by_role("textbox").last.fill(json.dumps([[shell(command)]]))
        page.keyboard.press("Enter")
        expect(page.locator(".aside", has_text="denied.test:80 was refused")).to_be_visible()
        visitor.press("Deny")
        expect(page.locator(".aside", has_text="wanted.test:80 was refused")).to_be_visible()
        assert not visitor.problems


def test_adapters_pass_the_question_on(team):
    message = json.dumps([[shell(curl("wanted.test"))]])
    body = {"threadId": "t", "runId": "1", "messages": [{"id": "m", "role": "user", "content": message}]}

    def ag_ui(**more):
        with team.swarm.http.stream("POST", "/ag-ui", json={**body, **more}) as response:
            return list(read_events(response))

    (interrupt,) = ag_ui()[-1]["outcome"]["interrupts"]
    assert interrupt["reason"] == "confirmation" and "connect to wanted.test" in interrupt["message"]
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
    assert "page of wanted" in json.dumps(ag_ui(runId="2", resume=resume))

    def a2a(text, **more):
        sent = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}], **more}
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": sent}}
        return team.swarm.http.post("/a2a", json=request, headers={"A2A-Version": "1.0"}).json()["result"][
            "task"
        ]

    task = a2a(message)
    assert "connect to wanted.test" in json.dumps(task["status"])
    assert "page of wanted" in json.dumps(a2a("yes", taskId=task["id"], contextId=task["contextId"]))


def test_a_hook_asks_as_its_run_ends_and_keeps_its_time(team):
    run = team.start("hooked")
    team.question(run)
    wait_for(lambda: team.trace(run)["duration_ms"] > 1500)
    team.settle(run, approve=True)
    assert team.results(run) == [] and (team.swarm.dir / "hooked").read_text() == "page of wanted"


def test_a_job_s_question_keeps_its_run_from_ending(team):
    job = f"until [ -e go ]; do sleep 0.02; done; {curl('wanted.test')} > got"
    gate = Gate()
    team.model.script("worker", [calls(call("run_background_job", cmd=job)), say(gate, "[]")])
    run = team.start("worker")
    wait_for(lambda: len(team.model.requests("worker")) == 2)
    (team.swarm.dir / "go").touch()
    team.question(run)
    gate.open()
    wait_for(
        lambda: (
            [span["status"] for span in team.trace(run)["spans"] if span["kind"] == "model"]
            == ["completed"] * 2
        )
    )
    team.settle(run, approve=True)
    assert team.results(run) == []
    wait_for(lambda: (team.swarm.dir / "got").read_text() == "page of wanted")


def test_a_fetch_that_waits_through_a_restart_asks_once_and_gets_its_page(team):
    run = team.start("root", fetch("http://wanted.test/"))
    question = team.question(run)
    team.swarm.ctl("restart")
    assert team.settle(run, approve=True) == question
    assert team.results(run) == ["page of wanted"]


def test_a_program_without_its_variables_is_still_its_call_s(team):
    (result,) = team.use("root", shell(f"env -i /usr/bin/{curl('denied.test')}; true"))
    assert "denied.test:80 was refused" in result


@pytest.mark.parametrize("seed", range(3))
def test_each_of_many_runs_gets_only_its_own_answers(team, seed):
    chance = random.Random(seed)
    sites = {name: team.site(name) for name in (f"s{seed}x{n}.test" for n in range(4))}
    wishes = [{host: chance.random() < 0.5 for host in chance.sample(sorted(sites), 2)} for _ in range(12)]
    commands = [" & ".join(map(curl, [*wish, *wish])) + " & wait" for wish in wishes]
    runs = [team.start("root", shell(command)) for command in commands]
    asked = []
    for run, wish in zip(runs, wishes, strict=True):
        wait_for(lambda run=run: len(team.swarm.run(run)["questions"]) == 2)
        asked += [(question, wish[question["host"]]) for question in team.swarm.run(run)["questions"]]
    for question, approve in chance.sample(asked, len(asked)):
        team.swarm.http.post(f"/questions/{question['id']}", json={"approve": approve}).raise_for_status()
    for run, wish in zip(runs, wishes, strict=True):
        (result,) = team.results(run)
        for host in sites:
            assert result.count(f"page of {host.partition('.')[0]}") == 2 * wish.get(host, 0)
            assert result.count(f"to {host}:80 was refused") == (wish.get(host) is False)
    for host, site in sites.items():
        assert len(site.seen) == 2 * sum(wish.get(host, 0) for wish in wishes)


def test_lists_and_questions_are_bounded(team):
    run = team.start("root", shell(f"{curl('many[1-40].test', '-Z --parallel-immediate')}; true"))
    wait_for(lambda: len(team.swarm.run(run)["questions"]) == 32)
    team.swarm.ctl("cancel", run)
    assert team.swarm.wait(run)["status"] == "cancelled"
    team.use("root", shell(f"{curl('denied.test:[1-2500]')}; true", timeout=120))
    listing = team.swarm.json("network", "--agent", "root")
    assert len(listing["hosts"]) == 1000 and listing["full"] == ["root"]
