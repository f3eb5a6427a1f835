"""Credentials with more programs, and with bodies that are far larger than the daemon."""

import hashlib
import re
import subprocess
import time
from pathlib import Path

import pytest

from tests.e2e.test_credentials import BEARER, KEY, any_lab, docker_lab, lab  # noqa: F401
from tests.support.git import git, make_repository
from tests.support.keyed_server import BLOCK
from tests.support.swarm import ROOT, wait_for

PROGRAMS = ROOT / "build/credential-clients"


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / 100


@pytest.fixture(scope="module")
def programs():
    if not PROGRAMS.exists():
        packages = ["-c", "conda-forge", "gh", "uv", "python=3.13"]
        subprocess.run(["micromamba", "create", "-qy", "-p", PROGRAMS, *packages], check=True)
    return PROGRAMS / "bin"


def test_strict_clients_accept_the_authority(any_lab, programs):  # noqa: F811
    """Go's TLS in gh, rustls in uv, and Python 3.13, which checks certificates strictly."""
    any_lab.swarm.env["PATH"] = f"{programs}:{any_lab.swarm.env['PATH']}"
    any_lab.up(KEY)
    python = (
        "import os, sys, urllib.request as web; assert sys.version_info >= (3, 13);"
        "key = {'Authorization': 'Bearer ' + os.environ['TOKEN']};"
        "print(web.urlopen(web.Request('https://api.test/private', headers=key)).read().decode())"
    )
    output = any_lab.run(
        "GH_HOST=api.test GH_ENTERPRISE_TOKEN=$TOKEN gh api user --jq .login; "
        f'python3 -c "{python}"; echo demo >wanted; '
        "uv pip compile -q --no-cache --index-url https://me:$TOKEN@api.test/private wanted >/dev/null 2>&1"
    )
    assert output.split() == ["owner", "welcome"]
    last = any_lab.api.seen[-1]
    assert last.headers["User-Agent"].startswith("uv/") and "Basic" in last.headers["Authorization"]


@pytest.mark.parametrize("origin", ["https://api.test", "http://other.test"])
def test_a_gibibyte_passes_in_flat_memory(lab, origin):  # noqa: F811
    pid = lab.swarm.pid("dev")
    lab.run(f"curl -sS {origin}/download?blocks=8 | curl -sS -T - {origin}/upload")
    before, digest = peak_mib(pid), hashlib.sha256()
    for _ in range(1024):
        digest.update(BLOCK)
    download = f"curl -sS {BEARER} '{origin}/download?blocks=1024"
    # The upload's server reads nothing at first, which holds both transfers back.
    output = lab.run(f"{download}' | curl -sS -H Expect: -T - {origin}/upload?wait=2", timeout=300)
    assert output == digest.hexdigest()
    for framing in ("", "&chunked=1"):
        start, cpu = time.monotonic(), cpu_seconds(pid)
        assert lab.run(f"{download}{framing}' -o /dev/null -w '%{{size_download}}'", 300) == str(1 << 30)
        seconds, cpu = time.monotonic() - start, cpu_seconds(pid) - cpu
        print(f"{origin}{framing}: {8.6 / seconds:.1f} Gbit/s, {cpu:.2f} s of the daemon's CPU")
    print(f"peak memory grew by {peak_mib(pid) - before:.1f} MiB")
    assert peak_mib(pid) - before < 8


def test_a_reply_that_runs_far_ahead_of_its_request_is_refused(lab):  # noqa: F811
    output = lab.run("head -c 64000000 /dev/zero | curl -sS -T - http://other.test/duplex")
    assert "before the request had ended" in output


def test_clients_that_leave_midway_leave_nothing_open(lab):  # noqa: F811
    descriptors = Path(f"/proc/{lab.swarm.pid('dev')}/fd")
    leave = (
        "curl -s https://api.test/download?blocks=999 | head -c 99999 >/dev/null; "
        "curl -sm 0.2 -H Expect: -T /dev/zero http://other.test/upload?wait=1; "
        "curl -sm 0.2 -T /dev/zero https://api.test/upload"
    )
    lab.run(leave)
    time.sleep(2)
    before = len(list(descriptors.iterdir()))
    lab.run(f"for i in $(seq 20); do ({leave}) & done; wait")
    wait_for(lambda: len(list(descriptors.iterdir())) <= before)


def test_a_large_push(any_lab):  # noqa: F811
    source, remote = any_lab.net.folder / "source", any_lab.api.repositories / "large.git"
    make_repository(source, {"README": "Hello"})
    git(source, "clone", "--bare", ".", remote)
    output = any_lab.run(
        "git clone -q https://api.test/git/large.git && cd large && head -c 100000000 /dev/urandom >data && "
        "git config core.compression 0 && git add -A && "
        "git -c user.name=a -c user.email=a@example.com commit -qm More && git push -q && git rev-parse HEAD",
        timeout=300,
    )
    assert output == git(remote, "rev-parse", "main")
