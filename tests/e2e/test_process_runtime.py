"""The process runtime's supervisor, and what `status` and `down` make of a sick swarm."""

import os
import signal
import subprocess
from pathlib import Path

from tests.support.swarm import KEY, agent, wait_for
from tests.support.swarm_state import agent_dir, remains, rows, spoil_journal

PAIR = {"lead": agent("lead", collaborators=["the-finder"]), "the-finder": agent("the-finder")}


def proc_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":\t", 1) for line in lines if ":\t" in line)


def supervisor_of(pid):
    return int(proc_status(pid)["PPid"])


def kill_supervisor(swarm, name):
    os.kill(supervisor_of(swarm.pid(name)), signal.SIGKILL)
    wait_for(lambda: rows(swarm)[name]["state"] == "exited")


def test_a_killed_daemon_comes_back_on_its_port(swarm):
    swarm.up(PAIR)
    first = swarm.pid("lead")
    supervisor = supervisor_of(first)
    held = Path(f"/proc/{supervisor}/environ").read_text() + Path(f"/proc/{supervisor}/cmdline").read_text()
    assert "AGENTFILE_PEER_THE_FINDER_URL=http://127.0.0.1:" in held
    assert KEY not in held and swarm.token not in held and "OPENAI" not in held

    wait_for(lambda: proc_status(supervisor)["State"].startswith("S"))
    wakings = proc_status(supervisor)["voluntary_ctxt_switches"]
    swarm.ctl("restart", "the-finder")
    assert proc_status(supervisor)["voluntary_ctxt_switches"] == wakings

    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{first}").exists())
    assert swarm.invoke()["status"] == "completed"
    lead = rows(swarm)["lead"]
    assert lead["pid"] != first and lead["restarts"] == 1
    assert "the daemon was killed by signal 9; starting it again" in swarm.logs("-a", "lead")

    # With its supervisor gone, as after a reboot, the daemon goes too, and up or restart brings it back.
    for revive in ("up", "restart"):
        kill_supervisor(swarm, "lead")
        assert swarm.json("ls")[0]["state"] == "degraded"
        swarm.ctl(revive)
        swarm.connect()
        assert swarm.invoke(agent="the-finder")["status"] == "completed"


def test_a_daemon_that_cannot_start_stays_down(swarm):
    swarm.up(PAIR)
    os.kill(pid := swarm.pid("the-finder"), signal.SIGSTOP)
    spoil_journal(swarm, "the-finder")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: rows(swarm)["the-finder"]["state"] == "exited")
    finder = rows(swarm)["the-finder"]
    assert (finder["healthy"], finder["pid"], finder["exit_status"], finder["restarts"]) == (
        False,
        None,
        2,
        1,
    )
    assert "exited (2)" in swarm.ctl("status").stdout
    assert "so it stays down" in swarm.logs()
    assert "the-finder exited" in swarm.ctl("restart", "the-finder", status=1).stderr


def test_up_does_not_replace_an_agent_that_is_only_slow(swarm):
    swarm.up(PAIR)
    os.kill(pid := swarm.pid("the-finder"), signal.SIGSTOP)
    with swarm.spawn("up") as up:
        try:
            for _ in range(
                2
            ):  # each lasts until the front door gives up on it, so it has done so for `up` too
                assert not rows(swarm)["the-finder"]["healthy"]
        finally:
            os.kill(pid, signal.SIGCONT)
        assert "up to date" in up.communicate()[0]
    assert swarm.pid("the-finder") == pid


def test_down_ends_a_frozen_swarm(swarm):
    swarm.up(PAIR)
    pids = [row["pid"] for row in rows(swarm).values()]
    for pid in [*pids, supervisor_of(pids[0])]:
        os.kill(pid, signal.SIGSTOP)
    assert "No list of unfinished runs came from: lead, the-finder" in swarm.ctl("down", timeout=30).stderr
    assert not remains(swarm) and not any(Path(f"/proc/{pid}").exists() for pid in pids)
    assert not [
        path for path in swarm.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]


def test_logs_are_bounded(swarm):
    swarm.up({"lead": agent("lead")})
    log = agent_dir(swarm, "lead") / "log"
    for turn in ("first", "second"):
        kill_supervisor(swarm, "lead")
        with log.open("a") as out:
            out.write(f"{turn} {'x' * 1000}\n" * 5300)
        swarm.ctl("restart")
        wait_for(lambda: log.exists() and log.stat().st_size < 10_000)
    swarm.connect()
    latest = swarm.invoke()["trace_id"]
    logs = wait_for(lambda: latest in (text := swarm.logs()) and text)
    assert "first x" not in logs and logs.count("second x") == 5300


def test_a_long_home_does_not_overflow_a_socket_path(swarm):
    swarm.env["AGENTFILE_HOME"] = str(swarm.home / ("long" * 40))
    server = {"type": "mcp", "command": "sh", "args": ["-c", "echo reached $0 >&2", "it"], "env": {"A": "b"}}
    said = swarm.up({"lead": agent("lead", toolsets=[server])}).stderr
    assert "warning: lead goes without its toolset" in said
    assert "reached it" in said + swarm.logs()
    assert "goes without" in swarm.ctl("status").stdout


def test_status_warns_of_a_filling_disk(swarm):
    """In a mount namespace of its own, where an ordinary user may mount a small disk."""
    swarm.write({"lead": agent("lead")})
    disk = swarm.home / "disk"
    disk.mkdir()
    script = """
        trap '"$0" down --volumes >&2' EXIT
        "$0" up --runtime process --port 0 >&2 && "$0" status && echo FILLED || exit
        head -c 33M /dev/zero > "$AGENTFILE_HOME/ballast"
        "$0" status && "$0" down
    """
    jail = ["bwrap", "--dev-bind", "/", "/", "--size", str(32 << 20), "--tmpfs", disk]
    done = subprocess.run(
        [*jail, "sh", "-c", script, swarm.bin / "swarmctl"],
        cwd=swarm.dir,
        env={**swarm.env, "AGENTFILE_HOME": str(disk)},
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stderr
    roomy, full = done.stdout.split("FILLED")
    assert "filling" not in roomy and "of 32 MiB is free" in full and "is down" in full
