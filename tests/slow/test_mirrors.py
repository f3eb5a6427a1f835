"""Real package managers under the default policy, behind a private mirror with a password and its own CA."""

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.model_server import call
from tests.support.network import Internet
from tests.support.swarm import ROOT
from tests.support.tasks import zipped
from tests.support.tool_use import text_of, tool_user, use

CATALOG = json.loads((ROOT / "swarmctl/agentfile/mcp/catalog.json").read_text())
PASSWORD, NPM_TOKEN, CARGO_TOKEN = "p@ss/word-5f2c9a7d41", "npm-7d41e8b3065f2c9a", "cargo-e8b3065f2c9a7d41"
AUTHORIZATIONS = {
    "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode(),
    f"Bearer {NPM_TOKEN}",
    CARGO_TOKEN,
}
URL = "https://mirror.test"

PYTHON_SERVER = """
import json, sys

def main():
    for line in sys.stdin:
        request = json.loads(line)
        result = RESULTS.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
NODE_SERVER = """
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method} = JSON.parse(line), result = RESULTS[method];
  const reply = result ? {result} : {error: {code: -32601, message: "unknown"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...reply}));
});
"""


def results_of_server(tool):
    info = {"name": tool, "version": "1"}
    return json.dumps(
        {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            },
            "tools/list": {"tools": [{"name": tool, "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": f"{tool} is from the mirror"}]},
        }
    )


def tarball(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def wheel_pages(name, version, source):
    module = name.replace("-", "_")
    info, path = f"{module}-{version}.dist-info", f"/files/{module}-{version}-py3-none-any.whl"
    files = {
        f"{module}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    return {f"/simple/{name}/": f'<a href="{path}">{Path(path).name}</a>', path: zipped(files)}


def npm_pages(name, version, source):
    manifest = {"name": name, "version": version, "bin": {"server": "server.js"}}
    package = tarball({"package/package.json": json.dumps(manifest), "package/server.js": source})
    versions = {version: {**manifest, "dist": {"tarball": f"{URL}/npm/server.tgz"}}}
    listing = json.dumps({"name": name, "dist-tags": {"latest": version}, "versions": versions})
    return {f"/npm/{name.replace('/', '%2f')}": listing, "/npm/server.tgz": package}


def crate_pages():
    manifest = '[package]\nname = "tiny"\nversion = "1.0.0"\n'
    crate = tarball({"tiny-1.0.0/Cargo.toml": manifest, "tiny-1.0.0/src/lib.rs": ""})
    entry = {
        "name": "tiny",
        "vers": "1.0.0",
        "deps": [],
        "features": {},
        "cksum": hashlib.sha256(crate).hexdigest(),
    }
    return {
        "/cargo/config.json": json.dumps({"dl": f"{URL}/crates", "auth-required": True}),
        "/cargo/ti/ny/tiny": json.dumps(entry),
        "/crates/tiny/1.0.0/download": crate,
    }


def behind_password(page):
    refusal = (401, {"WWW-Authenticate": 'Basic realm="mirror"'}, "sign in")
    return lambda request: page if request.headers["Authorization"] in AUTHORIZATIONS else refusal


def write_settings(home, authority):
    settings = {
        ".config/pip/pip.conf": f"[global]\ncert = {authority}\n"
        "index-url = https://me:p%40ss%2Fword-5f2c9a7d41@mirror.test/simple\n",
        ".npmrc": f"registry={URL}/npm/\n//mirror.test/npm/:_authToken={NPM_TOKEN}\n",
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "corp"\n'
        f'[registries.corp]\nindex = "sparse+{URL}/cargo/"\n',
        ".cargo/credentials.toml": f'[registries.corp]\ntoken = "{CARGO_TOKEN}"\n',
    }
    for name, text in settings.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)


@pytest.fixture(scope="module", params=["process", "docker"])
def net(request, tmp_path_factory):
    toolchains = {
        "PATH": f"{Path(sys.executable).parent.resolve()}:{os.environ['PATH']}",  # for uv and pip
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    }
    with Internet(tmp_path_factory.mktemp("mirrors"), request.param, toolchains) as net:
        net.mirror, time, memory = (
            net.web("mirror.test", tls=True, private=True),
            CATALOG["time"],
            CATALOG["memory"],
        )
        pages = {
            **wheel_pages("tiny", "1.0", "print('tiny is from the mirror')"),
            **wheel_pages(
                time["uvx"], time["version"], f"RESULTS = {results_of_server('by_uvx')}{PYTHON_SERVER}"
            ),
            **npm_pages(
                memory["npx"],
                memory["version"],
                f"#!/usr/bin/env node\nconst RESULTS = {results_of_server('by_npx')};{NODE_SERVER}",
            ),
            **crate_pages(),
        }
        net.mirror.pages.update({path: behind_password(page) for path, page in pages.items()})
        del net.swarm.env["SSL_CERT_FILE"]  # only pip's settings name the CA
        write_settings(net.swarm.home, net.authority.pem)
        servers = [{"type": "mcp", "ref": f"docker:{name}"} for name in ("time", "memory")]
        net.swarm.env["AGENTFILE_TRUST"] = ""
        net.swarm.up({"a": tool_user("a", {"type": "shell"}, *servers, image="host")})
        yield net


def shell(net, command):
    return text_of(*use(net.swarm, net.model, "a", call("shell", cmd=f"({command}) 2>&1")))


@pytest.mark.parametrize("tool", ["by_uvx", "by_npx"])
def test_a_catalogue_server_starts(net, tool):
    assert text_of(*use(net.swarm, net.model, "a", call(tool))) == f"{tool} is from the mirror"


@pytest.mark.parametrize("installer", ["python3 -m pip", "uv pip"])
def test_a_python_package_is_installed(net, installer):
    command = f"cd $(mktemp -d) && {installer} install --target . tiny && python3 -c 'import tiny'"
    assert "tiny is from the mirror" in shell(net, command)


def test_a_crate_is_fetched(net):
    command = "cd $(mktemp -d) && cargo new -q --vcs none app && cd app && echo 'tiny = \"1\"' >> Cargo.toml"
    assert "Downloaded tiny v1.0.0" in shell(net, f"{command} && cargo fetch")


def test_tools_hold_only_placeholders(net):
    """Reversed, as a result is redacted."""
    seen = shell(net, "(env; cat $NPM_CONFIG_GLOBALCONFIG ~/.cargo/config.toml) | rev")[::-1]
    assert seen.count("swarmctl_placeholder_") >= 4
    assert not any(secret in seen for secret in ["word-5f2c9a7d41", NPM_TOKEN, CARGO_TOKEN])


def test_the_password_cannot_publish(net):
    assert "tiny-1.0" in shell(net, 'curl -s "$PIP_INDEX_URL/tiny/"')
    assert "tiny-1.0" not in shell(net, 'curl -s -d package "$PIP_INDEX_URL/tiny/"')
    uploads = [request for request in net.mirror.seen if request.body == b"package"]
    assert not any(request.headers["Authorization"] in AUTHORIZATIONS for request in uploads)


def test_the_printed_allow_list_keeps_the_mirror(net):
    assert "tiny-1.0" in shell(net, 'curl -s "$PIP_INDEX_URL/tiny/"')
    listed = net.swarm.json("network")["allow"]
    assert "packages" in listed and "mirror.test" not in listed
