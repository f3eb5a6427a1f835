"""scripts/install-packages, with a real apt that has a package database and sources of the test's own."""

import os
import shutil
import subprocess
from hashlib import sha256

import pytest

from tests.support.engine import Engine
from tests.support.swarm import ROOT, agent

AVAILABLE = {"busybox": "busybox-static", "busybox-static": "busybox", "plain": "", "rival": "busybox"}


def paragraph(name, extra):
    conflicts = f"Conflicts: {AVAILABLE[name]}\n" if AVAILABLE[name] else ""
    return f"Package: {name}\nVersion: 1\nArchitecture: all\n{conflicts}{extra}\n\n"


@pytest.fixture
def install(tmp_path):
    """Gives what installs a list where `busybox` is installed: its outcome, and what dpkg was asked to do."""
    for folder in (
        "scripts",
        "deploy/packages",
        "repo",
        "dpkg",
        "etc",
        "lists/partial",
        "cache/archives/partial",
        "log",
    ):
        (tmp_path / folder).mkdir(parents=True)
    script = shutil.copy(ROOT / "scripts/install-packages", tmp_path / "scripts")
    (tmp_path / "dpkg/status").write_text(paragraph("busybox", "Status: install ok installed"))
    index = [
        paragraph(name, f"Filename: {name}.deb\nSize: 1\nSHA256: {sha256(b'x').hexdigest()}")
        for name in AVAILABLE
    ]
    (tmp_path / "repo/Packages").write_text("".join(index))
    for name in AVAILABLE:
        (tmp_path / f"repo/{name}.deb").write_text("x")
    for name, text in {"record": f'echo "$@" >> {tmp_path}/asked', "sudo": 'exec "$@"'}.items():
        (tmp_path / "scripts" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "scripts" / name).chmod(0o755)
    places = {"Etc": "etc", "State::lists": "lists", "State": ".", "State::status": "dpkg/status"}
    places |= {"Cache": "cache", "Log": "log", "Bin::dpkg": "scripts/record"}
    config = "".join(f'Dir::{key} "{tmp_path / path}";\n' for key, path in places.items())
    (tmp_path / "apt.conf").write_text(f'{config}APT::Sandbox::User "root";\n')
    env = {"APT_CONFIG": tmp_path / "apt.conf", "DPKG_ADMINDIR": tmp_path / "dpkg"}
    env["PATH"] = f"{tmp_path}/scripts:{os.environ['PATH']}"

    def run(wanted, sources=("repo",)):
        lines = [f"deb [trusted=yes] file:{tmp_path}/{source} ./\n" for source in sources]
        (tmp_path / "etc/sources.list").write_text("".join(lines))
        (tmp_path / "deploy/packages/some.txt").write_text(wanted)
        (tmp_path / "asked").write_text("")
        done = subprocess.run([script, "some"], env=env, capture_output=True, text=True)
        return done, (tmp_path / "asked").read_text().replace(str(tmp_path), "")

    return run


def test_the_busybox_that_is_installed_serves(install):
    (line,) = (
        line for line in (ROOT / "deploy/packages/build.txt").read_text().splitlines() if "busybox" in line
    )
    done, asked = install(f"{line}\nplain\n")
    assert done.returncode == 0, done.stderr
    assert "plain.deb" in asked and "busybox" not in asked


def test_a_package_that_would_remove_another_is_not_installed(install):
    done, asked = install("rival\n")
    assert done.returncode == 1 and "nothing was removed" in done.stderr
    assert "busybox" not in asked and "rival" not in asked


def test_one_broken_source_does_not_stop_it(install):
    done, asked = install("plain\n", sources=("gone", "repo"))
    assert done.returncode == 0 and "plain.deb" in asked, done.stderr


def test_a_busybox_that_is_not_static_runs_in_the_image(docker_swarm, tmp_path):
    swarm = docker_swarm.write({"solo": agent("solo")})
    (tmp_path / "main.c").write_text('#include <stdio.h>\nint main(void) { puts("works"); }\n')
    subprocess.run(["cc", "-o", "stand-in", "main.c"], cwd=tmp_path, check=True)
    script = f'mount --bind {tmp_path}/stand-in /bin/busybox; exec "$@"'
    up = swarm.command("up", "--port", "0")
    subprocess.run(
        ["unshare", "--mount", "sh", "-ec", script, "-", *up], cwd=swarm.dir, env=swarm.env, check=True
    )
    with Engine() as engine:
        engine.images.append(engine.inspect(f"{swarm.name}-solo")["Image"])
        printed = engine.run_in(f"{swarm.name}-solo", "true")
        swarm.ctl("down")
    assert printed == "works\n"
