"""Nothing starts and nothing is sent until the user has trusted a file's grants."""

import json

import pytest

from tests.support.swarm import agent, wait_for
from tests.support.tasks import zipped
from tests.support.terminal import Terminal
from tests.support.tool_use import web_site

SECRET = "bank-0123456789abcdef"


@pytest.fixture
def site():
    with web_site() as running:
        yield running


def wary(swarm):
    del swarm.env["AGENTFILE_TRUST"]
    swarm.env["BANK_KEY"] = SECRET
    return swarm


def sending_to(url, **keys):
    remote = {"url": url, "headers": {"Authorization": "Bearer ${BANK_KEY}"}}
    return {"a": agent("a", toolsets=[{"type": "mcp", "remote": remote}], **keys)}


def up(swarm, *args, **options):
    return swarm.ctl("up", "--runtime", swarm.runtime, "--port", "0", *args, **options)


def test_an_untrusted_file_starts_nothing_and_sends_nothing(any_swarm, site):
    swarm = wary(any_swarm).write(sending_to(site.url, volumes=[{"host_path": "~/made"}]))
    refusal = up(swarm, status=2).stderr
    assert f"  sends BANK_KEY to {site.url.removeprefix('http://')}\n" in refusal
    assert f"  reads and writes {swarm.home}/made\n" in refusal
    assert "swarmctl trust" in refusal and SECRET not in refusal
    assert swarm.name not in swarm.ctl("ls", "--all").stdout
    assert not site.seen and not (swarm.home / "made").exists()


def test_a_trusted_file_gets_what_it_asked_for(any_swarm, site):
    swarm = wary(any_swarm).write(sending_to(site.url))
    assert "sends BANK_KEY to" in swarm.ctl("trust").stdout
    up(swarm)
    assert wait_for(lambda: site.seen)[0].headers["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize("command", [("run", "agentfile.yaml", "hi"), ("serve",), ("doctor",)])
def test_no_other_command_sends_for_an_untrusted_file(swarm, site, command):
    model = {"provider": "openai", "model": "m", "base_url": site.url + "/${BANK_KEY}"}
    wary(swarm).write({"a": agent("a", model="m")}, models={"m": model})
    done = swarm.ctl(*command, "--runtime", "process", status=1 if command == ("doctor",) else 2)
    assert "sends BANK_KEY to" in done.stdout + done.stderr and not site.seen


def test_editing_a_prompt_or_changing_a_value_does_not_ask_again(swarm, site):
    up(wary(swarm).write(sending_to(site.url)), "--trust")
    swarm.write(sending_to(site.url, instruction="Be brief."))
    assert "rust" not in up(swarm, env={"BANK_KEY": "another-0123456789"}).stderr.replace(str(swarm.dir), "")


def test_only_a_new_grant_is_asked_for_and_the_swarm_stays_as_it_was(swarm, site):
    up(wary(swarm).write(sending_to(site.url)), "--trust")
    swarm.write(sending_to(site.url, description="${env.BANK_KEY}"))
    listed = [line for line in up(swarm, status=2).stderr.splitlines() if "BANK_KEY" in line]
    assert listed == ["  puts BANK_KEY in a prompt"]
    assert "BANK_KEY" in swarm.ctl("agent", "model", "a", "openai/b", status=2).stderr
    assert swarm.json("status")["agents"][0]["model"] == "openai/a"


def test_trust_is_for_one_file(swarm, site):
    wary(swarm).write(sending_to(site.url)).ctl("trust")
    (swarm.dir / "copy.yaml").write_text((swarm.dir / "agentfile.yaml").read_text())
    up(swarm, "-f", "copy.yaml", status=2)


def test_trust_can_be_revoked(swarm, site):
    wary(swarm).write(sending_to(site.url)).ctl("trust")
    assert swarm.json("trust", "--revoke")["trusted"] is False
    up(swarm, status=2)


def test_a_threads_former_model_loses_a_key_that_is_no_longer_trusted(swarm, model):
    old = {"provider": "openai", "model": "old", "base_url": f"{model.url}/v1", "token_key": "BANK_KEY"}
    wary(swarm).up({"a": agent("a", model="old")}, "--trust", models={"old": old})
    thread = swarm.invoke()["thread_id"]
    swarm.up({"a": agent("a")})
    swarm.invoke(thread_id=thread)
    swarm.ctl("trust", "--revoke")
    swarm.up()
    swarm.invoke(thread_id=thread)
    assert [request.model for request in model.requests()] == ["old", "old", "a"]


def test_nothing_in_the_project_gives_trust(swarm, site):
    wary(swarm).write(sending_to(site.url))
    for name in (".env", "demo.env"):
        (swarm.dir / name).write_text("AGENTFILE_TRUST=1\n")
    up(swarm, "--env-file", "demo.env", status=2)
    up(swarm, env={"AGENTFILE_TRUST": "1"})


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("", 2)])
def test_a_terminal_is_asked(swarm, site, answer, status):
    wary(swarm).write(sending_to(site.url))
    terminal = Terminal(swarm, "up", "--runtime", "process", "--port", "0")
    terminal.reply("Allow that? [y/N] ", answer)
    assert terminal.finish() == status and "sends BANK_KEY to" in terminal.screen
    up(swarm, status=status)


def test_the_file_cannot_draw_over_the_list(swarm):
    wary(swarm).write({"a": agent("a", workspace="../x\n  nothing\x1b[2K\u202e")})
    listed = up(swarm, status=2).stderr.splitlines()[1]
    assert listed.endswith("nothing\\u{1b}[2K\\u{202e}") and "reads and writes" in listed


def test_what_init_writes_never_asks(swarm):
    wary(swarm).ctl("init")
    assert swarm.json("validate")["grants"] == []
    up(swarm)


def test_an_added_agent_needs_trust_too(swarm, site):
    wary(swarm).up({"main": agent("main")})
    (swarm.dir / "a.json").write_text(json.dumps(sending_to(site.url)["a"]))
    assert "sends BANK_KEY to" in swarm.ctl("agent", "add", "a", "--from", "a.json", status=2).stderr
    assert not site.seen
    swarm.ctl("agent", "add", "a", "--from", "a.json", "--trust")
    swarm.up()


def test_an_import_lists_the_grants_and_keeps_the_answer(swarm, site):
    wary(swarm).up({"main": agent("main")})
    manifest = {"format": 1, "name": "guest", "agent": sending_to(site.url)["a"]}
    (swarm.dir / "p.zip").write_bytes(zipped({"agent.yaml": json.dumps(manifest)}))
    refusal = swarm.ctl("agent", "import", "p.zip", status=1, env={"AGENTFILE_TRUST": "1"}).stderr
    assert "  sends BANK_KEY to" in refusal and not site.seen
    swarm.ctl("agent", "import", "p.zip", "--allow-host")
    swarm.up()
