"""Containers without tools, against the real engine."""

import json
import os
import signal
import socket
import stat
from pathlib import Path

import pytest

from tests.support.engine import Engine, free_port
from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import KEY, agent, wait_for

NOTHING = {"containers": [], "volumes": [], "networks": []}


@pytest.fixture
def engine():
    with Engine() as client:
        yield client


def limited(name, **resources):
    return {
        "runtime": {"provider": "openai", "model": name, "resources": resources},
        "metadata": {"role": name},
    }


def process_facts(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def test_a_swarm_is_confined_keeps_its_keys_and_leaves_only_journals(docker_swarm, model, engine):
    swarm, peer = docker_swarm, "Fact_Checker.v2"
    model.script("lead", [calls(call("transfer_to_agent", agent=peer, message="check")), say("done")])
    model.script("checker", [say("all true")])
    lead = {**limited("lead", cpu=0.5, memory="64Mi"), "collaborators": [peer]}
    swarm.up({"lead": lead, peer: limited("checker", cpu=512)})

    run = swarm.invoke()
    assert run["status"] == "completed", run
    assert "all true" in model.requests("lead")[-1].results[0].text

    entry, inner = engine.inspect(f"{swarm.name}-lead"), engine.inspect(f"{swarm.name}-{peer}")
    host = entry["HostConfig"]
    assert host["ReadonlyRootfs"] and host["SecurityOpt"] == ["no-new-privileges"]
    assert host["CapDrop"] == ["ALL"] and not host["CapAdd"]
    assert (host["Memory"], host["MemorySwap"], host["NanoCpus"]) == (64 << 20, 64 << 20, 500_000_000)
    assert inner["HostConfig"]["NanoCpus"] == engine.call("GET", "/info").json()["NCPU"] * 10**9
    assert host["LogConfig"]["Config"] == {"max-size": "10m", "max-file": "3"}
    assert host["PortBindings"] == {
        "9000/tcp": [{"HostIp": "127.0.0.1", "HostPort": swarm.url.split(":")[2]}]
    }
    assert not inner["HostConfig"]["PortBindings"]
    assert list(inner["NetworkSettings"]["Networks"]) == [f"{swarm.name}-swarm"]
    assert f"AGENTFILE_PEER_FACT_CHECKER_V2_URL=http://{peer}:9000" in entry["Config"]["Env"]
    assert peer in engine.run_in(entry["Id"], "wget -qO- $AGENTFILE_PEER_FACT_CHECKER_V2_URL/health")

    daemon = process_facts(swarm.pid("lead"))
    assert "0" not in daemon["Uid"] and int(daemon["CapPrm"][0], 16) == 0 and daemon["NoNewPrivs"] == ["1"]
    limits = Path(f"/proc/{swarm.pid('lead')}/limits").read_text()
    assert int(limits.split("Max open files")[1].split()[0]) >= 20_000
    assert all(100_000 < row["memory_bytes"] < 64 << 20 for row in swarm.json("status")["agents"])

    owned = engine.owned_by(swarm.name)
    shown = [owned, swarm.logs(), engine.call("GET", f"/images/{entry['Image']}/json").text]
    shown += [engine.inspect(container["Id"]) for container in owned["containers"]]
    assert KEY not in json.dumps(shown) and swarm.token not in json.dumps(shown)
    folders = [Path(volume["Mountpoint"]) for volume in owned["volumes"]]

    def files_with_key():
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        return [path for path in files if KEY.encode() in path.read_bytes()]

    assert [(path.name, stat.S_IMODE(path.stat().st_mode)) for path in files_with_key()] == [
        ("spec.json", 0o600)
    ] * 2

    assert "up to date" in swarm.up().stdout
    assert engine.inspect(f"{swarm.name}-lead")["Id"] == entry["Id"]

    swarm.ctl("down")
    left = engine.owned_by(swarm.name)
    assert (left["containers"], left["networks"], files_with_key()) == ([], [], [])
    assert sorted(volume["Name"].split("-")[-2] for volume in left["volumes"]) == [
        "front",
        "journal",
        "journal",
    ]
    swarm.up()
    assert swarm.run(run["trace_id"])["result"] == "done"
    swarm.ctl("down", "--volumes")
    assert engine.owned_by(swarm.name) == NOTHING


def test_a_killed_agent_returns_on_its_port_and_its_log_goes_on(docker_swarm, model, engine, tmp_path):
    swarm, gate = docker_swarm, Gate()
    model.sequence("solo", [say("half", gate), say("whole")])
    swarm.up({"solo": agent("solo")})
    followed = tmp_path / "followed"
    with followed.open("w") as out, swarm.spawn("logs", stdout=out) as follower:
        try:
            run = swarm.invoke(detach=True)
            gate.wait_reached()
            os.kill(swarm.pid("solo"), signal.SIGKILL)
            assert swarm.wait(run["trace_id"])["result"] == "whole"
            assert engine.inspect(f"{swarm.name}-solo")["RestartCount"] == 1

            # An engine that restarts stops and starts its containers, and assigns unnamed ports anew.
            engine.call("POST", f"/containers/{swarm.name}-solo/stop")
            assert engine.inspect(f"{swarm.name}-solo")["State"]["ExitCode"] == 0
            engine.call("POST", f"/containers/{swarm.name}-solo/start")
            swarm.wait(run["trace_id"])
            assert swarm.invoke()["result"] == "whole"
            wait_for(lambda: followed.read_text() == swarm.logs(), what="each line to be followed once")
            assert len(swarm.logs().splitlines()) > 3
            assert swarm.logs("-n", "2").splitlines() == swarm.logs().splitlines()[-2:]

            swarm.ctl("down")
            assert follower.wait(20) == 0
        finally:
            follower.kill()


def test_a_small_agent_refuses_a_message_that_would_kill_it(docker_swarm, engine):
    swarm = docker_swarm
    swarm.up({"solo": limited("solo", memory="24Mi")})
    assert swarm.http.post("/invoke", json={"message": "x" * 30_000_000}).status_code == 413
    assert swarm.invoke()["result"] == "ok"
    assert engine.inspect(f"{swarm.name}-solo")["RestartCount"] == 0


def test_a_stopped_peer_is_never_looked_up_outside(docker_swarm, engine):
    """The agent's resolver settings, with a search domain and a name server of the test's own behind them."""
    swarm = docker_swarm
    swarm.up({"lead": agent("lead", sub_agents=["helper"]), "helper": agent("helper")})
    lead = engine.inspect(f"{swarm.name}-lead")
    spec = json.loads(engine.run_in(lead["Id"], "cat /agentd/private/spec.json", user="65529"))
    url, gateway = (
        spec["peers"]["helper"]["url"],
        lead["NetworkSettings"]["Networks"][f"{swarm.name}-swarm"]["Gateway"],
    )
    host = {key: lead["HostConfig"][key] for key in ("NetworkMode", "DnsOptions")}
    body = {
        "Image": lead["Image"],
        "Cmd": ["/bin/busybox", "sleep", "100"],
        "StopSignal": "SIGKILL",
        "Labels": {"agentfile.swarm": swarm.name},
        "HostConfig": {**host, "Dns": [gateway], "DnsSearch": ["corp.test"]},
    }
    with socket.socket(type=socket.SOCK_DGRAM) as outside:
        outside.bind((gateway, 53))
        outside.settimeout(20)
        twin = engine.call("POST", "/containers/create", body).json()["Id"]
        engine.call("POST", f"/containers/{twin}/start")
        assert "helper" in engine.run_in(twin, f"wget -qO- {url}/health")
        engine.call("POST", f"/containers/{swarm.name}-helper/stop")
        assert "bad address" in engine.run_in(twin, f"wget -qO- {url}/health")
        engine.run_in(twin, "timeout 1 wget -qO- http://control/")
        assert b"\x07control\x04corp\x04test" in outside.recv(512), "the first query to get out"
    swarm.up()
    assert swarm.invoke(agent="helper")["result"] == "ok"


def test_names_that_are_taken_are_refused_and_left_alone(make_swarm, engine):
    first, second = make_swarm("docker"), make_swarm("docker")
    second.name = f"{first.name}-a"
    first.up({"a-b": agent("one")})
    second.write({"b": agent("two")})
    refused = second.ctl("up", "--port", "0", status=1).stderr
    assert f"taken by a container of the swarm {first.name}" in refused and "--name" in refused
    assert engine.owned_by(second.name) == NOTHING
    assert first.invoke()["result"] == "ok"

    theirs = engine.call("POST", "/networks/create", {"Name": f"{second.name}-swarm"}).json()["Id"]
    try:
        assert "--name" in second.ctl("up", "--port", "0", status=1).stderr
        assert engine.get(f"/networks/{theirs}").status_code == 200
    finally:
        engine.delete(f"/networks/{theirs}")

    guest = {"Image": engine.inspect(f"{first.name}-a-b")["Image"], "Cmd": ["/bin/busybox", "sleep", "100"]}
    guest = engine.call("POST", "/containers/create", guest).json()["Id"]
    try:
        engine.call("POST", f"/containers/{guest}/start")
        engine.call("POST", f"/networks/{first.name}-swarm/connect", {"Container": guest})
        first.ctl("down", "--volumes")
        assert engine.owned_by(first.name) == NOTHING
        assert engine.inspect(guest)["State"]["Running"]
    finally:
        engine.delete(f"/containers/{guest}", params={"force": 1})


def test_a_local_server_may_start_late_or_move_without_a_new_container(docker_swarm, model, engine):
    swarm, port = docker_swarm, free_port()
    swarm.env["OPENAI_BASE_URL"] = f"http://localhost:{port}/v1"
    assert (
        f"Nothing listens on localhost:{port}"
        in swarm.up({"solo": agent("solo", fallback={"retries": 0})}).stderr
    )
    assert f"cannot connect to localhost:{port} on the host" in swarm.invoke()["error"]["message"]
    container = engine.inspect(f"{swarm.name}-solo")["Id"]
    swarm.env["OPENAI_BASE_URL"] = f"http://localhost:{model.port}/v1"
    swarm.up()
    assert swarm.invoke()["result"] == "ok"
    assert engine.inspect(f"{swarm.name}-solo")["Id"] == container


def test_what_a_killed_or_failed_up_had_staged_is_cleared(docker_swarm, engine):
    swarm = docker_swarm
    swarm.up({"a": agent("a")})
    first = engine.inspect(f"{swarm.name}-a")
    [private] = [mount["Name"] for mount in first["Mounts"] if mount["Destination"] == "/agentd/private"]
    holder = {
        "Image": first["Image"],
        "Cmd": ["none"],
        "Labels": {"agentfile.swarm": swarm.name, "agentfile.role": "holder"},
        "HostConfig": {"Binds": [f"{private}:/held"]},
    }
    engine.call("POST", "/containers/create", holder)
    replaced = agent("a", runtime={"resources": {"memory": "500Mi"}})
    assert "replaced" in swarm.up({"a": replaced}).stderr

    stranger = {"Image": first["Image"], "Cmd": ["none"]}
    stranger = engine.call("POST", "/containers/create", stranger, name=f"{swarm.name}-b").json()["Id"]
    try:
        swarm.write({"a": replaced, "b": agent("b")})
        assert "is taken" in swarm.ctl("up", status=1).stderr
    finally:
        engine.delete(f"/containers/{stranger}")
    owned = engine.owned_by(swarm.name)
    assert sorted(one["Labels"]["agentfile.role"] for one in owned["containers"]) == ["agent", "helper"]
    assert not [volume for volume in owned["volumes"] if "-b-private" in volume["Name"]]


def test_an_interrupted_up_leaves_nothing(docker_swarm, engine):
    swarm = docker_swarm.write({"a": agent("a"), "b": agent("b")})
    with swarm.spawn("up", "--port", "0") as up:
        wait_for(lambda: engine.owned_by(swarm.name) != NOTHING, 60, "something to be made")
        up.send_signal(signal.SIGINT)
        assert up.wait(60) == 130
    assert engine.owned_by(swarm.name) == NOTHING
