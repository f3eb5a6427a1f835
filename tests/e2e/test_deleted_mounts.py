"""What the user deletes stays gone, and nothing is created in their folder as a mount point."""

import os
import shutil
import signal

import pytest

from tests.support.engine import Engine, busybox_archive
from tests.support.git import make_repository, write_files
from tests.support.swarm import agent, wait_for
from tests.support.swarm_state import tool_containers, tool_host_pids
from tests.support.tool_calls import shell

SHELL = [{"type": "shell"}]
FILES = {".env.local": "A=secret\n", "kept.env": "B=secret\n", "web/.env": "C=secret\n"}


@pytest.fixture
def engine():
    with Engine() as client:
        yield client


def start(swarm, **keys):
    write_files(swarm.dir, FILES)
    swarm.up({"dev": agent("dev", toolsets=SHELL, **keys)})


def listing(swarm):
    return sorted(path.relative_to(swarm.dir) for path in swarm.dir.rglob("*"))


def wait_for_stop(swarm):
    wait_for(lambda: "tool host has stopped" in swarm.logs(), what="the tool host to stop")


def assert_as_left(swarm, model, before):
    assert shell(swarm, model, "cat kept.env; echo end") == "end\n"
    assert listing(swarm) == before


@pytest.mark.parametrize("name", [".env.local", "web", ".git", ".git/config", "agentfile.yaml"])
def test_a_protected_path_stays_gone_after_restart(any_swarm, model, name):
    make_repository(any_swarm.dir, {"code": ""})
    start(any_swarm)
    path = any_swarm.dir / name
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = listing(any_swarm)
    any_swarm.ctl("restart", "--name", any_swarm.name)
    assert_as_left(any_swarm, model, before)
    assert any_swarm.json("status", "--name", any_swarm.name)["agents"][0]["healthy"]


def test_a_covered_file_stays_gone_after_a_crash(any_swarm, model):
    start(any_swarm)
    (any_swarm.dir / ".env.local").unlink()
    before = listing(any_swarm)
    os.kill(*tool_host_pids(any_swarm, "dev"), signal.SIGKILL)
    wait_for_stop(any_swarm)
    assert_as_left(any_swarm, model, before)


def test_a_covered_file_deleted_while_the_container_is_stopped_stays_gone(engine, docker_swarm, model):
    """The engine stops and starts containers in this way when it is rebooted."""
    start(docker_swarm)
    [container] = tool_containers(docker_swarm, "dev")
    engine.call("POST", f"/containers/{container}/stop")
    (docker_swarm.dir / ".env.local").unlink()
    before = listing(docker_swarm)
    engine.call("POST", f"/containers/{container}/start")
    assert_as_left(docker_swarm, model, before)


def test_a_covered_file_stays_gone_after_restart_in_another_image(engine, docker_swarm, model, tmp_path):
    start(docker_swarm, image=engine.import_image(f"{docker_swarm.name}:1", busybox_archive(tmp_path)))
    (docker_swarm.dir / ".env.local").unlink()
    before = listing(docker_swarm)
    docker_swarm.ctl("restart")
    assert_as_left(docker_swarm, model, before)


def test_a_covered_file_that_comes_back_is_covered_again(any_swarm, model):
    start(any_swarm)
    (any_swarm.dir / ".env.local").unlink()
    any_swarm.ctl("restart")
    write_files(any_swarm.dir, {".env.local": "A=secret\n"})
    wait_for(lambda: ".env.local is protected" in any_swarm.logs(), what="it to be noticed")
    assert shell(any_swarm, model, "cat .env.local; echo end") == "end\n"


def test_tools_cannot_reach_the_links_that_place_covers(docker_swarm, model):
    start(docker_swarm)
    assert "Permission denied" in shell(docker_swarm, model, "ls /agentd/links/_")


def volume_at(target):
    return {"host_path": "../data", "container_path": target}


def test_a_deleted_volume_is_not_made_again(any_swarm):
    start(any_swarm, volumes=[volume_at("/data")])
    (any_swarm.dir / "../data").rmdir()
    assert "data" in any_swarm.ctl("restart", status=1).stderr
    assert not (any_swarm.dir / "../data").exists()


def test_a_volume_needs_its_mount_point_in_the_users_folder(any_swarm):
    any_swarm.write({"dev": agent("dev", toolsets=SHELL, volumes=[volume_at(f"{any_swarm.dir}/data")])})
    refusal = any_swarm.ctl("up", "--runtime", any_swarm.runtime, "--port", "0", status=2).stderr
    assert f"{any_swarm.dir}/data does not exist" in refusal
    assert not (any_swarm.dir / "data").exists()
