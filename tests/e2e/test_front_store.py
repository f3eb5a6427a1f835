"""Accounts, Tasks, shared memories and the audit trail belong to the swarm, not to its first agent."""

import os
import shutil
import signal

import pytest

from tests.e2e.test_backup import rewritten
from tests.support.front_store import assert_kept, fill, front_store_of, look, write_team
from tests.support.model_server import say
from tests.support.swarm import agent, wait_for
from tests.support.swarm_state import in_state_folder, rows
from tests.support.users import trail


def filled(swarm, model):
    write_team(swarm, "lead").up()
    tokens = fill(swarm, model, "lead")
    return tokens, look(swarm, model, tokens)


@pytest.mark.parametrize("team", [["aide", "lead"], ["aide"]], ids=["moved_down", "removed"])
@pytest.mark.slow("docker-moved_down")
def test_it_stays_when_another_agent_becomes_the_first(any_swarm, model, team):
    tokens, before = filled(any_swarm, model)
    write_team(any_swarm, *team).up()
    assert_kept(before, look(any_swarm, model, tokens))


def test_it_is_in_an_agentfile_home_whose_name_is_not_utf8(swarm):
    swarm.env["AGENTFILE_HOME"] = str(swarm.home / os.fsdecode(b"caf\xe9"))
    swarm.up({"solo": agent("solo")})
    assert list(swarm.home.rglob("front.db")) == [front_store_of(swarm)]


def test_it_outlasts_the_first_agents_journal(swarm, model):
    tokens, before = filled(swarm, model)
    swarm.ctl("down")
    in_state_folder(swarm, "lead", ": > journal.db")
    swarm.up()
    swarm.ctl("restart", "--new-journal", "lead")
    assert_kept(before, look(swarm, model, tokens))


def test_a_backup_brings_it_to_a_swarm_with_another_first_agent(make_swarm, model, tmp_path):
    old, new = make_swarm(), make_swarm()
    tokens, before = filled(old, model)
    old.ctl("backup", archive := tmp_path / "saved.tar.gz")
    old.ctl("down")
    write_team(new, "aide").ctl("restore", archive)
    new.up()
    assert_kept(before, look(new, model, tokens))


def test_the_start_of_a_run_is_kept_through_a_crash(swarm, model):
    model.on("lead", lambda _: say("ok"))
    write_team(swarm, "lead").up()
    run, pid = swarm.invoke(), swarm.pid("lead")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: (row := rows(swarm)["lead"])["healthy"] and row["pid"] != pid)
    write_team(swarm, "aide").up()
    starts = trail(swarm, action="run.start")
    assert [(entry["target"], entry["agent"]) for entry in starts] == [(run["trace_id"], "lead")]


def test_prune_removes_its_task_runs(swarm, model):
    filled(swarm, model)
    write_team(swarm, "aide").up()
    swarm.ctl("prune", "--older-than", "0s")
    assert swarm.http.get("/task-runs").json()["runs"] == []


def test_down_with_volumes_deletes_it(any_swarm, model):
    filled(any_swarm, model)
    any_swarm.ctl("down", "--volumes")
    any_swarm.up()
    assert [user["name"] for user in any_swarm.http.get("/users").json()["users"]] == ["admin"]


HARMS = {
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
    "folder_missing": lambda path: shutil.rmtree(path.parent),
}


@pytest.mark.parametrize("harm", HARMS)
def test_its_damage_is_reported_until_it_is_set_aside(swarm, model, tmp_path, harm):
    filled(swarm, model)
    swarm.ctl("down")
    HARMS[harm](front_store_of(swarm))
    assert "lead is not healthy: its front store is damaged" in swarm.up().stderr
    assert swarm.invoke()["status"] == "completed"
    assert swarm.http.post("/users", json={"name": "carol"}).status_code == 507
    assert "front store is damaged" in swarm.ctl("backup", tmp_path / "saved.tar.gz", status=1).stderr
    swarm.ctl("restart", "--new-journal", "lead")
    assert swarm.http.post("/users", json={"name": "carol"}).status_code == 201
    assert swarm.http.get("/runs").json()["runs"]


def test_a_backup_with_a_damaged_one_is_restored_only_when_told_to(swarm, model, tmp_path):
    filled(swarm, model)
    swarm.ctl("backup", archive := tmp_path / "saved.tar.gz")

    def harm(entries):
        entries[:] = [(entry, b"" if entry.name == "front/front.db" else data) for entry, data in entries]

    archive.write_bytes(rewritten(archive, harm, signed=True))
    assert "front store is damaged" in swarm.ctl("restore", archive, "--replace", status=1).stderr
    swarm.ctl("restore", archive, "--replace", "--accept-damage")
    assert "front store is damaged" in swarm.up().stderr
