"""The programs of tests/e2e/test_fence_programs.py that need a big download, or a real server."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.conda import conda_program
from tests.support.git import write_files
from tests.support.model_server import call
from tests.support.network import Internet
from tests.support.tool_use import tool_user, use

PACKAGE = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'


@pytest.fixture(scope="module", params=["process", "docker"])
def net(request, tmp_path_factory):
    cargo = Path(shutil.which("cargo") or conda_program("rust", "cargo"))
    tools = {"PATH": f"{cargo.parent}:{os.environ['PATH']}", "RUSTUP_HOME": str(Path.home() / ".rustup")}
    with Internet(tmp_path_factory.mktemp("programs"), request.param, tools) as net:
        net.swarm.up({"worker": tool_user("worker", {"type": "shell"})})
        yield net


def sh(net, command):
    [result] = use(net.swarm, net.model, "worker", call("shell", cmd=command))
    return result.text


def serve_registry(site):
    crate = io.BytesIO()
    with tarfile.open(fileobj=crate, mode="w:gz") as archive:
        for name, text in {"Cargo.toml": PACKAGE.format("greeting"), "src/lib.rs": "// fetched\n"}.items():
            member = tarfile.TarInfo(f"greeting-1.0.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    digest = hashlib.sha256(crate.getvalue()).hexdigest()
    entry = {
        "name": "greeting",
        "vers": "1.0.0",
        "deps": [],
        "cksum": digest,
        "features": {},
        "yanked": False,
    }
    site.pages["/config.json"] = json.dumps({"dl": f"{site.url}/crates"})
    site.pages["/gr/ee/greeting"] = json.dumps(entry)
    site.pages["/crates/greeting/1.0.0/download"] = crate.getvalue()


def test_cargo_fetches_a_crate(net):
    serve_registry(net.web("crates.test", tls=True))
    needs = '[dependencies]\ngreeting = { version = "1", registry = "own" }\n'
    registry = '[registries]\nown = { index = "sparse+https://crates.test/" }\n'
    files = {"Cargo.toml": PACKAGE.format("app") + needs, "src/lib.rs": "", ".cargo/config.toml": registry}
    write_files(net.swarm.dir, files)
    assert "// fetched" in sh(net, "cargo fetch && cat ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs")


def test_git_connects_over_ssh_and_has_no_key(net):
    key = net.folder / "host-key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    # As root, it would need a user and a folder of its own.
    sshd = ["unshare", "--map-user=65534", "--map-group=65534", conda_program("openssh", "sshd")]
    sshd += ["-i", "-f", os.devnull, "-h", key, "-o", "AuthenticationMethods=publickey"]

    def serve(connection, *_):
        subprocess.run(sshd, stdin=connection, stdout=connection, timeout=30)

    net.tcp("git.test", 22, handler=serve)
    ssh = "ssh -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=/dev/null"
    assert "Permission denied (publickey)" in sh(
        net, f"GIT_SSH_COMMAND='{ssh}' git clone git@git.test:project"
    )
