"""What the release kept in its first agent's journal moves to the front store, by every way of upgrading."""

import pytest

from tests.release.team import Versioned
from tests.support.front_store import assert_kept, fill, look, write_team
from tests.support.swarm import agent
from tests.support.swarm_state import pool_path
from tests.support.users import add_user, with_token

TEAMS = {"same_first": ["lead"], "moved_down": ["aide", "lead"], "removed": ["aide"]}


@pytest.fixture
def make_old(tmp_path, model):
    swarms = []

    def make(runtime="process"):
        swarms.append(Versioned(tmp_path / str(len(swarms)), runtime, model))
        return swarms[-1]

    yield make
    for swarm in swarms:
        swarm.close()


def filled(swarm, model):
    write_team(swarm, "lead").up()
    tokens = fill(swarm, model, "lead")
    return tokens, look(swarm, model, tokens)


@pytest.mark.parametrize("runtime", ["process", "docker"])
@pytest.mark.parametrize(("team", "is_down"), [("moved_down", False), ("removed", False), ("removed", True)])
@pytest.mark.slow("False-docker")
def test_the_first_up_may_also_change_the_first_agent(make_old, model, runtime, team, is_down):
    swarm = make_old(runtime)
    tokens, before = filled(swarm, model)
    if is_down:
        swarm.ctl("down")
    write_team(swarm.upgrade(), *TEAMS[team]).up()
    assert_kept(before, look(swarm, model, tokens))


@pytest.mark.parametrize("runtime", ["process", "docker"])
@pytest.mark.parametrize("team", ["moved_down", "removed"])
@pytest.mark.slow("moved_down-docker")
def test_the_first_agent_may_change_although_the_pool_file_is_lost(make_old, model, runtime, team):
    swarm = make_old(runtime)
    tokens, before = filled(swarm, model)
    pool_path(swarm).unlink()
    write_team(swarm.upgrade(), *TEAMS[team]).up()
    assert_kept(before, look(swarm, model, tokens))


def test_a_revocation_holds_when_the_former_first_agent_is_first_again(make_old, model):
    swarm = make_old()
    tokens, _ = filled(swarm, model)
    write_team(swarm.upgrade(), "aide", "lead").up()
    swarm.ctl("user", "remove", "alice")
    swarm.ctl("task", "remove", "later")
    write_team(swarm, "lead").up()
    after = look(swarm, model, tokens)
    assert (after["admitted"], after["tasks"]) == ({"alice": False, "bob": False}, ["report"])


@pytest.mark.parametrize(("team", "writer"), [("same_first", "today"), ("removed", "release")])
def test_a_backup_of_the_releases_swarm_restores_whole(make_old, model, tmp_path, team, writer):
    swarm, other = make_old(), make_old().upgrade()
    tokens, before = filled(swarm, model)
    (swarm.upgrade() if writer == "today" else swarm).ctl("backup", archive := tmp_path / "saved.tar.gz")
    swarm.ctl("down")
    write_team(other, *TEAMS[team]).ctl("restore", archive)
    other.up()
    assert_kept(before, look(other, model, tokens))


@pytest.mark.parametrize("runs_first", [False, True], ids=["before_the_first_up", "after_it"])
def test_revocations_survive_the_restore_of_the_releases_backup(make_old, model, tmp_path, runs_first):
    swarm = make_old()
    tokens, _ = filled(swarm, model)
    swarm.ctl("backup", archive := tmp_path / "saved.tar.gz")
    tokens["carol"] = add_user(swarm, "carol", "dev").token
    swarm.ctl("user", "remove", "alice")
    if runs_first:
        swarm.upgrade().up()
    swarm.upgrade().ctl("restore", archive, "--replace")
    swarm.up()
    assert look(swarm, model, tokens)["admitted"] == {"alice": False, "bob": False, "carol": True}


def test_the_accounts_in_a_backup_are_found_where_root_was_not_the_entry_agent(make_old, tmp_path):
    swarm, other = make_old(), make_old().upgrade()
    team = {"first": agent("first", runtime={"resources": {"memory": "512Mi"}}), "root": agent("root")}
    swarm.up(team)
    token = add_user(swarm, "alice", "root").token
    swarm.ctl("backup", archive := tmp_path / "saved.tar.gz")
    swarm.ctl("down")
    other.write(team).ctl("restore", archive)
    other.up()
    assert with_token(other, token).http.get("/me").json()["name"] == "alice"


def test_the_release_refuses_todays_backup_as_newer(make_old, tmp_path):
    today, release = make_old().upgrade(), make_old()
    write_team(today, "lead").up()
    today.ctl("backup", archive := tmp_path / "saved.tar.gz")
    assert "upgrade swarmctl" in write_team(release, "lead").ctl("restore", archive, status=1).stderr
