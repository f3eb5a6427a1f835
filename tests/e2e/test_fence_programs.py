"""Ordinary programs, with no set-up, under the default policy and against the test's own servers."""

import hashlib
import io
import os
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.git import git, make_repository
from tests.support.model_server import call
from tests.support.network import Internet
from tests.support.tool_use import tool_user, use

pytestmark = pytest.mark.xdist_group("fence programs")
WHEEL = "greeting-1.0-py3-none-any.whl"


def serve_index(site):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("greeting.py", "installed")
        files.writestr(
            "greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"
        )
        files.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        files.writestr("greeting-1.0.dist-info/RECORD", "")
    digest = hashlib.sha256(wheel.getvalue()).hexdigest()
    site.pages["/simple/greeting/"] = f'<a href="/{WHEEL}#sha256={digest}">{WHEEL}</a>'
    site.pages[f"/{WHEEL}"] = (200, {"Content-Type": "application/zip"}, wheel.getvalue())


def serve_repository(site, folder):
    make_repository(folder, {"README": "cloned"})
    git(folder, "update-server-info")
    for path in filter(Path.is_file, (folder / ".git").rglob("*")):
        site.pages[f"/project.git/{path.relative_to(folder / '.git')}"] = path.read_bytes()


@pytest.fixture(scope="module", params=["process", "docker"])
def net(request, tmp_path_factory):
    tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with Internet(tmp_path_factory.mktemp("programs"), request.param, tools) as net:
        site = net.web("site.test", tls=True)
        site.pages["/"] = "fetched"
        serve_index(site)
        serve_repository(site, net.folder / "repository")
        net.swarm.up({"worker": tool_user("worker", {"type": "shell"})})
        yield net


def sh(net, command):
    [result] = use(net.swarm, net.model, "worker", call("shell", cmd=command))
    return result.text.strip()


INSTALL = "install -q --index-url https://site.test/simple greeting --target"
PROGRAMS = {
    "git": ("git clone -q https://site.test/project.git && cat project/README", "cloned"),
    "pip": (
        f"python -m pip --disable-pip-version-check {INSTALL} a 2>e && cat a/greeting.py || cat e",
        "installed",
    ),
    "uv": (f"uv pip {INSTALL} b && cat b/greeting.py", "installed"),
    "requests": ("python -c 'import requests; print(requests.get(\"https://site.test\").text)'", "fetched"),
    "httpx": ("python -c 'import httpx; print(httpx.get(\"https://site.test\").text)'", "fetched"),
    "node": ("node -e 'fetch(\"https://site.test\").then(r => r.text()).then(console.log)'", "fetched"),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_reaches_its_server(net, program):
    command, expected = PROGRAMS[program]
    assert sh(net, command) == expected
