"""The Debian package, on a minimal system of its own that boots systemd; and an installation from a clone."""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest
import yaml

from tests.support.engine import SOCKET, Engine, debootstrap_archive, free_port
from tests.support.installation import make, output_of
from tests.support.model_server import call, calls, say
from tests.support.swarm import KEY, ROOT, agent, model_env, wait_for
from tests.support.teams import shell, shell_agent, transfer

DOCKER_GID = os.stat(SOCKET).st_gid
# Its own cgroups and a second, uncovered /proc, as on a real machine; the kernel's settings stay read-only.
BOOT = """mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
mount -t proc none /mnt && mount --make-rshared / && exec /lib/systemd/systemd --unit=basic.target"""


@pytest.fixture(scope="module")
def package():
    return ROOT / make("deb").split()[-1]


def needs(package):
    return sorted(re.findall(r"(?:^|, )([\w.+-]+)", output_of("dpkg-deb", "--field", package, "Depends")))


def test_lintian_finds_no_fault(package):
    output_of("lintian", "--fail-on", "error,warning", package)


class Machine:
    def __init__(self, container):
        self.container = container

    def sh(self, script, stdin=""):
        return output_of("docker", "exec", "-i", self.container, "sh", "-ec", script, input=stdin)

    def show(self, unit, name):
        return self.sh(f"systemctl show --value -p {name} {unit}").strip()

    def booted(self):
        ask = "systemctl is-active basic.target 2>&1 || true"
        wait_for(lambda: self.sh(ask).strip() == "active", 60, "systemd")


@pytest.fixture(scope="module")
def machine(package):
    with Engine() as engine:
        name = f"t{uuid.uuid4().hex[:10]}"
        image = engine.import_image(f"{name}:system", debootstrap_archive(needs(package)))
        host = {
            "CapAdd": ["SYS_ADMIN"],
            "SecurityOpt": ["seccomp=unconfined", "apparmor=unconfined"],
            "CgroupnsMode": "private",
            "NetworkMode": "host",
            "Tmpfs": {"/run": "", "/run/lock": ""},
            "Binds": [f"{package}:/swarmctl.deb:ro", f"{SOCKET}:/engine.sock"],
        }
        body = {"Image": image, "Cmd": ["sh", "-c", BOOT], "Env": ["container=docker"], "HostConfig": host}
        engine.call(
            "POST", "/containers/create", {**body, "StopSignal": "SIGRTMIN+3", "Tty": True}, name=name
        )
        try:
            engine.call("POST", f"/containers/{name}/start")
            machine = Machine(name)
            machine.booted()
            machine.sh(f"""groupadd -o -g {DOCKER_GID} docker; useradd -m -G docker person
                echo 'L /run/docker.sock - - - - /engine.sock' > /etc/tmpfiles.d/engine.conf
                systemd-tmpfiles --create engine.conf; dpkg -i /swarmctl.deb""")
            yield machine
        finally:
            engine.call("DELETE", f"/containers/{name}", force=1, v=1)


@pytest.mark.parametrize("user", ["root", "person"])
def test_the_package_runs_a_swarm(machine, user):
    name = f"t{uuid.uuid4().hex[:10]}"
    script = f"""cd "$(mktemp -d)"; swarmctl init; trap 'swarmctl down --volumes --name {name} >&2' EXIT
        swarmctl up --port 0 --name {name}; swarmctl invoke --json hello > ~/run.json"""
    machine.sh(f"runuser -l {user} -c 'sh -e'", script)
    assert json.loads(machine.sh(f"cat ~{user}/run.json"))["status"] == "completed"


@pytest.mark.parametrize("runtime", ["process", "docker"])
def test_a_unit_keeps_a_swarm_through_an_upgrade_and_a_reboot(machine, model, runtime):
    name, port = f"t{uuid.uuid4().hex[:10]}", free_port()
    unit, folder = f"swarmctl-{runtime}@{name}", f"/var/lib/swarmctl/{name}"
    ctl = "runuser -u swarmctl -g swarmctl -G docker -- swarmctl"
    # The engine is not this machine's, so it could not mount its folders for tools that run programs.
    has_tools = runtime == "process"
    toolsets = ["user_prompt", *(["shell", "filesystem"] if has_tools else [])]
    lead = agent("lead", toolsets=[{"type": kind} for kind in toolsets])
    model.key = KEY
    keys = "".join(f"{variable}={value}\n" for variable, value in model_env(model).items())
    machine.sh(
        f"install -d -o swarmctl {folder}; cat > {folder}/agentfile.yaml",
        yaml.safe_dump({"agents": {"lead": lead}}),
    )
    machine.sh(f"install -D -m 600 /dev/stdin /etc/swarmctl/{name}.env", keys)
    machine.sh(
        f"install -D -m 644 /dev/stdin /etc/systemd/system/{unit}.service.d/port.conf",
        f'[Service]\nEnvironment="OPTIONS=--port {port}"\n',
    )
    try:
        assert machine.sh(f"systemd-analyze verify --man=no {unit}.service") == ""
        machine.sh(f"systemctl enable --now {unit} || {{ journalctl -u {unit}; false; }}")
        wait_for(lambda: machine.show(unit, "StatusText") == f"Serving at http://127.0.0.1:{port}")
        wait_for(lambda: "lead is ready" in machine.sh(f"journalctl -u {unit}"), what="the log")
        environment = machine.sh(
            f"{ctl.removesuffix('swarmctl')} cat /proc/{machine.show(unit, 'MainPID')}/environ"
        )
        assert "WATCHDOG_USEC" in environment and KEY not in environment

        if has_tools:
            secrets = "/run/credentials/*/keys /etc/swarmctl/* ~swarmctl/.agentfile/pools/*"
            look = f"echo made > note; cat {secrets}; ls -d /proc/1"
            model.script("lead", [shell(look), calls(call("read_file", path="note")), say("ok")])
            machine.sh(f"{ctl} invoke --yolo --name {name} go")
            printed, read = (request.results[0].text for request in model.requests("lead")[1:])
            assert printed.count("No such file") == 3 and "\n/proc/1" in printed and "made" in read

        model.script("lead", [calls(call("user_prompt", message="Which?")), say("thanks")])
        run = json.loads(machine.sh(f"{ctl} invoke --json --name {name} go 2>/dev/null || [ $? = 3 ]"))
        machine.sh(
            f"dpkg -i /swarmctl.deb; sed -i s,openai/lead,openai/next, {folder}/agentfile.yaml;"
            f"systemctl reload {unit}"
        )
        wait_for(
            lambda: "openai/next" in machine.sh(f"{ctl} status --name {name} || true"), what="the reload"
        )
        assert machine.show(unit, "NRestarts") == "0"

        output_of("docker", "restart", machine.container)
        machine.booted()
        machine.sh("systemctl start multi-user.target")
        assert machine.show(unit, "ActiveState") == "active"
        machine.sh(f"{ctl} answer --name {name} {run['questions'][0]['id']} this")
        assert "thanks" in machine.sh(f"{ctl} attach --name {name} {run['trace_id']}")

        machine.sh(f"systemctl stop {unit}")
        assert machine.show(unit, "Result") == "success"
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", port))
    finally:
        machine.sh(f"systemctl disable --now {unit}; {ctl} down --volumes --name {name}")


def test_the_watchdog_replaces_a_frozen_agent(machine):
    unit, ctl = "swarmctl-process@frozen", "runuser -u swarmctl -- swarmctl"
    machine.sh(f"""install -d -o swarmctl /var/lib/swarmctl/frozen; cd /var/lib/swarmctl/frozen; swarmctl init
        mkdir /etc/systemd/system/{unit}.service.d; cd /etc/systemd/system/{unit}.service.d
        printf '[Service]\\nWatchdogSec=5\\nRestartSec=0\\nEnvironment="OPTIONS=--port 0"\\n' > quick.conf
        systemctl start {unit}""")
    try:
        frozen = json.loads(machine.sh(f"{ctl} status --json --name frozen"))["agents"][-1]["pid"]
        machine.sh(f"kill -STOP {frozen}")
        wait_for(lambda: machine.show(unit, "NRestarts") != "0", 60, "the watchdog")
        wait_for(lambda: machine.show(unit, "ActiveState") == "active", 60, "the restart")
        assert "Watchdog timeout" in machine.sh(f"journalctl -u {unit}")
        assert all(
            row["healthy"] for row in json.loads(machine.sh(f"{ctl} status --json --name frozen"))["agents"]
        )
    finally:
        machine.sh(f"systemctl stop {unit}")


def test_purging_leaves_only_the_swarms_state(machine):
    assert (
        machine.sh("dpkg --purge swarmctl >/dev/null; find /usr /etc/systemd -name '*swarmctl*' -type f")
        == ""
    )
    machine.sh("dpkg -i /swarmctl.deb")


@pytest.fixture(scope="module")
def prefix_from_a_clone():
    with tempfile.TemporaryDirectory() as name:
        base = Path(name)
        base.chmod(0o755)
        output_of("git", "clone", "-q", ROOT.as_uri(), base / "clone")
        make("install", f"PREFIX={base}/prefix", folder=base / "clone")
        shutil.rmtree(base / "clone")
        yield base / "prefix"


@pytest.mark.parametrize("runtime", ["process", "docker"])
@pytest.mark.parametrize("uid", [0, 4321])
def test_an_installation_outlives_its_clone(prefix_from_a_clone, model, uid, runtime):
    home = Path(tempfile.mkdtemp(dir=prefix_from_a_clone.parent))
    folder = home / "any folder"
    folder.mkdir()
    team = {"lead": agent("lead", collaborators=["dev"]), "dev": shell_agent("dev")}
    (folder / "agentfile.yaml").write_text(
        yaml.safe_dump({"name": f"t{uuid.uuid4().hex[:10]}", "agents": team}, sort_keys=False)
    )
    output_of("chown", "-R", f"{uid}:{uid}", home)
    model.script("lead", [transfer("dev"), say("all done")])
    model.script("dev", [shell("echo made > note"), say("did")])
    env = {"HOME": str(home), "PATH": f"{prefix_from_a_clone}/bin:/usr/bin:/bin", **model_env(model)}
    person = {"cwd": folder, "env": env, "user": uid, "group": uid, "extra_groups": [DOCKER_GID]}
    try:
        output_of("swarmctl", "up", "--runtime", runtime, "--port", "0", **person)
        assert "all done" in output_of("swarmctl", "invoke", "-a", "lead", "go", **person)
        assert (folder / "note").stat().st_uid == uid
        output_of("swarmctl", "backup", home / "saved.tar.gz", **person)
        output_of("swarmctl", "restore", "--replace", home / "saved.tar.gz", **person)
        output_of("swarmctl", "up", "--runtime", runtime, "--port", "0", **person)
        assert "completed" in output_of("swarmctl", "runs", **person)
    finally:
        subprocess.run(["swarmctl", "down", "--volumes"], **person)
