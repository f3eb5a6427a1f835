"""A journal that is damaged or lost is reported, and stops no other agent."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.e2e.test_backup import rewritten
from tests.support.model_server import say
from tests.support.swarm import agent, wait_for
from tests.support.swarm_state import agent_dir, in_state_folder, rows
from tests.support.teams import transfer

PAIR = {"lead": agent("lead", collaborators=["aide"]), "aide": agent("aide")}
PAGE = 4096


def zeroed(page):
    return f"busybox dd if=/dev/zero of=journal.db bs={PAGE} seek={page - 1} count=1 conv=notrunc"


EMPTIED = ": > journal.db"
HARMS = {"emptied": EMPTIED, "missing": "busybox rm journal.db*", "header": zeroed(1), "runs": zeroed(3)}


def stopped_and_harmed(swarm, model, script, name="aide"):
    for each in PAIR:
        model.on(each, lambda _: say("ok"))
    swarm.up(PAIR)
    swarm.invoke(agent=name)
    swarm.ctl("down")
    in_state_folder(swarm, name, script)


@pytest.mark.parametrize(
    ("runtime", "harm"), [*(("process", harm) for harm in HARMS), ("docker", "emptied"), ("docker", "runs")]
)
@pytest.mark.slow("docker-runs")
def test_up_and_status_report_it_and_the_others_work(make_swarm, model, runtime, harm):
    swarm = make_swarm(runtime)
    stopped_and_harmed(swarm, model, HARMS[harm])
    assert "aide is not healthy: its journal is damaged" in swarm.up().stderr
    assert "aide: its journal is damaged" in swarm.ctl("status").stdout
    assert swarm.invoke()["status"] == "completed"
    assert swarm.http.post("/agents/aide/invoke", json={"message": "go"}).status_code == 507


def test_a_later_up_reports_it_again(swarm, model):
    stopped_and_harmed(swarm, model, EMPTIED)
    swarm.up()
    again = swarm.up().stderr
    assert "aide is not healthy" in again and "--new-journal" in again


def test_the_others_are_reached_through_an_entry_agent_without_its_journal(swarm, model):
    stopped_and_harmed(swarm, model, EMPTIED, "lead")
    swarm.up({**PAIR, "extra": agent("extra")})
    assert swarm.invoke(agent="aide")["status"] == "completed"
    assert swarm.http.get("/runs").json()["error"]["code"] == "journal_damaged"


def test_a_caller_is_told_of_it(swarm, model):
    stopped_and_harmed(swarm, model, EMPTIED)
    model.script("lead", [transfer("aide"), say("gave up")])
    swarm.up()
    swarm.invoke(timeout_s=20)
    assert "its journal is damaged" in model.requests("lead")[-1].results[0].text


@pytest.mark.slow("docker")
def test_a_new_journal_is_begun_only_when_asked_for(any_swarm, model):
    stopped_and_harmed(any_swarm, model, zeroed(3))
    any_swarm.up()
    assert "not damaged" in any_swarm.ctl("restart", "--new-journal", "lead", status=1).stderr
    any_swarm.ctl("restart", "--new-journal", "aide")
    assert rows(any_swarm)["aide"]["healthy"] and any_swarm.invoke(agent="aide")["status"] == "completed"


def test_up_says_when_a_whole_state_folder_has_gone(swarm, model):
    stopped_and_harmed(swarm, model, "true")
    shutil.rmtree(agent_dir(swarm, "aide") / "state")
    assert "journal of aide is gone" in swarm.up().stderr


def test_a_damaged_log_stops_the_agents_work_until_a_restart_accepts_the_loss(swarm, model):
    model.on("aide", lambda _: say("ok"))
    swarm.up(PAIR)
    first = swarm.invoke(agent="aide")
    log = agent_dir(swarm, "aide") / "state/journal.db-wal"
    sound_bytes = log.stat().st_size
    for _ in range(3):
        swarm.invoke(agent="aide")
    with log.open("r+b") as file:
        file.seek(sound_bytes + 100)
        file.write(b"rot")
    os.kill(swarm.pid("aide"), signal.SIGKILL)
    wait_for(lambda: "write-ahead log is broken" in (rows(swarm)["aide"]["error"] or ""))
    assert swarm.http.post("/agents/aide/invoke", json={"message": "go"}).status_code == 507
    swarm.ctl("restart", "aide")
    listed = swarm.http.get("/agents/aide/runs").json()["runs"]
    assert [run["trace_id"] for run in listed] == [first["trace_id"]]
    assert rows(swarm)["aide"]["healthy"]


def grow(swarm, script):
    with closing(sqlite3.connect(agent_dir(swarm, "aide") / "state/journal.db")) as journal:
        journal.executescript(script)
        return journal.execute("PRAGMA page_count").fetchone()[0]


def test_damage_far_into_a_large_journal_is_found_after_the_start(swarm, model):
    stopped_and_harmed(swarm, model, "true")
    last = grow(swarm, "INSERT INTO settings VALUES ('long', hex(zeroblob(12000000)))")
    in_state_folder(swarm, "aide", zeroed(last))
    swarm.up()
    assert f"page {last} holds only zeros" in wait_for(lambda: rows(swarm)["aide"]["error"])


def test_free_pages_are_not_taken_for_damage(swarm, model, tmp_path):
    stopped_and_harmed(swarm, model, "true")
    long = "INSERT INTO settings VALUES ('long', hex(zeroblob(3000000)))"
    grow(swarm, f"PRAGMA secure_delete = ON; {long}; DELETE FROM settings WHERE hash = 'long'")
    assert bytes(2 * PAGE) in (agent_dir(swarm, "aide") / "state/journal.db").read_bytes()
    swarm.up()
    assert rows(swarm)["aide"]["healthy"]
    swarm.ctl("backup", tmp_path / "sound.tar.gz")


@pytest.mark.parametrize("harm", ["emptied", "missing", "runs"])
def test_backup_refuses_it_and_keeps_the_earlier_file(swarm, model, tmp_path, harm):
    stopped_and_harmed(swarm, model, "true")
    swarm.ctl("backup", archive := tmp_path / "saved.tar.gz")
    sound = archive.read_bytes()
    in_state_folder(swarm, "aide", HARMS[harm])
    assert "aide: its journal is damaged" in swarm.ctl("backup", archive, status=1).stderr
    assert archive.read_bytes() == sound


@pytest.mark.parametrize("page", [1, 3, None])
def test_restore_finds_it_in_a_backup_and_takes_that_only_when_told_to(swarm, model, tmp_path, page):
    stopped_and_harmed(swarm, model, "true")
    swarm.ctl("backup", archive := tmp_path / "saved.tar.gz")

    def harm(entries):
        for index, (entry, data) in enumerate(entries):
            if entry.name == "agents/aide/journal/journal.db":
                entries[index] = (
                    entry,
                    data[: (page - 1) * PAGE] + bytes(PAGE) + data[page * PAGE :] if page else b"",
                )

    archive.write_bytes(rewritten(archive, harm, signed=True))
    for option in ("--check", "--replace"):
        assert "aide: its journal is damaged" in swarm.ctl("restore", archive, option, status=1).stderr
    swarm.ctl("restore", archive, "--replace", "--accept-damage")
    swarm.up()
    assert {name: row["healthy"] for name, row in rows(swarm).items()} == {"lead": True, "aide": False}
