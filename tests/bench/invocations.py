"""Invocations through agentd, Ninetrix's own agent server and a framework: one team, one mock, one run."""

import fcntl
import json
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

import httpx
import yaml

from tests.bench import Figure
from tests.bench.rig import cpu_ms, family, load, mock_model, parent_of, pss_mb
from tests.support.processes import wakeups
from tests.support.swarm import RELEASE_BIN, ROOT, Swarm, wait_for

HERE = Path(__file__).parent
VENVS = {name: ROOT / "build" / name for name in ("ninetrix", "framework")}
PORTS = {"orchestrator": 9100, "researcher": 9101, "writer": 9102}  # the namespace is ours alone
REPEATS, IDLE_SECONDS = 3, 5
# Each is (message, connections, how many times the answer holds the echo).
LOADS = {
    "1 connection": ("ping #", 1, 1),
    "32 connections": ("ping #", 32, 1),
    "one handoff": ("handoff researcher ping #", 1, 1),
    "fan-out to 8": (f"fanout {','.join(['researcher', 'writer'] * 4)} ping #", 1, 8),
}


def agentfile(names=PORTS):
    agents = {
        name: {
            "metadata": {"name": name, "role": name, "goal": "Answer", "instructions": "Be brief."},
            "runtime": {"provider": "openai", "model": "gpt-4o-mini"},
            "tools": ["bash"],  # never called; Ninetrix demands a tool
        }
        for name in names
    }
    agents["orchestrator"]["collaborators"] = list(names)[1:]
    lifted = {"rate_limit": "unlimited", "max_budget_per_run": 1e9}
    return yaml.safe_dump({"schema_version": "1.1", "governance": lifted, "agents": agents}, sort_keys=False)


def answers(http, url):
    try:
        return "echo ping." in http.post(url, json={"message": "ping"}).text
    except httpx.TransportError:
        return False


def run_loads(url, token, pids):
    """Gives each load's figures, as medians of the repeats."""
    figures = {}
    for name, (message, connections, echoes) in LOADS.items():
        job = (url, {"message": message}, ['"completed"', *["echo ping #."] * echoes], connections)
        load(*job, seconds=0.3, token=token)
        rounds = []
        for _ in range(REPEATS):
            before = cpu_ms(pids)
            done = load(*job, token=token)
            rounds.append({**done, "cpu_ms": (cpu_ms(pids) - before) / done["requests"]})
        figures[name] = {key: statistics.median(row[key] for row in rounds) for key in rounds[0]}
    return figures


def processes_of(swarm):
    """The daemons, their tool hosts and what supervises them."""
    daemons = [row["pid"] for row in swarm.json("status")["agents"]]
    return {pid for daemon in daemons for pid in family(parent_of(daemon))}


@contextmanager
def start_ours(scratch, model, names=PORTS):
    """Like start_ninetrix(), gives (seconds until every agent had answered, URL, token, processes)."""
    swarm = Swarm(scratch / "ours", env=model, bin_dir=RELEASE_BIN).write(agentfile(names))
    try:
        began = time.monotonic()
        swarm.ctl("up", "--runtime", "process", "--port", PORTS["orchestrator"])
        for name in names:
            assert swarm.ctl("invoke", "-a", name, "ping").stdout == "echo ping.\n"
        took = time.monotonic() - began
        swarm.connect()
        yield took, f"{swarm.url}/invoke", swarm.token, processes_of(swarm)
    finally:
        swarm.close()


@contextmanager
def start_ninetrix(scratch, model):
    python, folder = VENVS["ninetrix"] / "bin/python", scratch / "ninetrix"
    folder.mkdir(exist_ok=True)
    (folder / "agentfile.yaml").write_text(agentfile())
    urls = {name: f"http://127.0.0.1:{port}" for name, port in PORTS.items()}
    env = {
        **model,
        **{f"AGENTFILE_PEER_{name.upper()}_URL": url for name, url in urls.items()},
        "HOME": str(folder),
        "AGENTFILE_CONCURRENCY": "1000",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MODE": "PRODUCTION",
        "PYTHONUNBUFFERED": "1",
    }
    subprocess.run([python, HERE / "ninetrix/render.py", folder / "agentfile.yaml"], env=env, check=True)
    with ExitStack() as stack:
        http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        log = stack.enter_context((folder / "log").open("w"))
        began, pids = time.monotonic(), []
        for name, port in PORTS.items():
            own = {**env, "AGENTFILE_INVOKE_PORT": str(port)}
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            server = stack.enter_context(
                subprocess.Popen([python, f"{name}.py"], cwd=folder, env=own, **streams)
            )
            stack.callback(server.kill)
            pids.append(server.pid)
        for name, url in urls.items():
            wait_for(lambda url=url: answers(http, f"{url}/invoke"), 120, f"Ninetrix's {name}")
        yield time.monotonic() - began, f"{urls['orchestrator']}/invoke", "none", pids


@contextmanager
def start_framework(scratch, model):
    port = PORTS["orchestrator"]
    url, began = f"http://127.0.0.1:{port}/invoke", time.monotonic()
    command = [VENVS["framework"] / "bin/python", HERE / "framework/server.py", str(port)]
    with subprocess.Popen(command, env=model) as server, httpx.Client(trust_env=False, timeout=60) as http:
        try:
            wait_for(lambda: answers(http, url), 120, "the framework")
            yield time.monotonic() - began, url, "none", [server.pid]
        finally:
            server.kill()


def idle_wakeups(pids):
    time.sleep(1.5)  # for what follows the last request
    before = wakeups(*pids)
    time.sleep(IDLE_SECONDS)
    return wakeups(*pids) - before


def survey(start, scratch, model):
    with start(scratch, model):
        pass  # warms the page cache
    with start(scratch, model) as (took, url, token, pids):
        idle = pss_mb(pids) / len(PORTS)
        loads = run_loads(url, token, pids)
        after, woken = pss_mb(pids) / len(PORTS), idle_wakeups(pids)
        return {"start": took, "idle": idle, "after": after, "wakeups": woken, **loads}


def compare(scratch):
    with mock_model() as model:
        starts = (start_ours, start_ninetrix, start_framework)
        ours, theirs, framework = (survey(start, scratch, model) for start in starts)
        with start_ours(scratch, model, ["orchestrator"]) as (*_, pids):
            alone = pss_mb(pids)
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            with start_ours(Path(memory), model) as (_, *served):
                diskless = run_loads(*served)
        # About the size of an agent's request, and streamed like it.
        messages = [{"role": "system", "content": "Be brief. " * 150}, {"role": "user", "content": "ping #"}]
        url = f"{model['OPENAI_BASE_URL']}/chat/completions"
        ceiling = load(url, {"stream": True, "messages": messages}, ['"ping #"', "[DONE]"], 32)["per_second"]

    def beside(what, name, key, unit, bound=None, goals=(None, None)):
        for peer, figures, goal in (("Ninetrix", theirs, goals[0]), ("openai-agents", framework, goals[1])):
            limit = {bound: goal} if bound else {}
            yield Figure(f"{what}, {name}", ours[name][key], unit, figures[name][key], peer, **limit)

    yield from beside("invocations", "32 connections", "per_second", "a second", "at_least", (30, 20))
    yield from beside("CPU per invocation", "32 connections", "cpu_ms", "ms", "at_most", (1 / 30, 1 / 20))
    yield from beside("median latency", "1 connection", "median_ms", "ms")
    for name in ("one handoff", "fan-out to 8"):
        yield from beside("median latency", name, "median_ms", "ms", "at_most", (1 / 10, 1 / 2))
        yield from beside("p99 latency", name, "p99_ms", "ms", "at_most", (1 / 10, 1 / 2))
        for key, what in (("median_ms", "median"), ("p99_ms", "p99")):
            what = f"{what} latency, {name}, with no disk under the journal"
            yield Figure(what, diskless[name][key], "ms", theirs[name][key], "Ninetrix")
    started = "start of three agents to their first answers"
    yield Figure(started, ours["start"], "s", theirs["start"], "Ninetrix", at_most=1 / 30)
    yield Figure("PSS of one idle agent alone, all its processes", alone, "MB", at_most=10)
    yield Figure(
        "PSS for each of three idle agents", ours["idle"], "MB", theirs["idle"], "Ninetrix", at_most=1 / 20
    )
    yield Figure("the same, after these loads", ours["after"], "MB", theirs["after"], "Ninetrix")
    woken = f"wake-ups in {IDLE_SECONDS} idle seconds after them"
    yield Figure(woken, ours["wakeups"], "times", theirs["wakeups"], "Ninetrix", at_most=0)
    busiest = ours["32 connections"]["per_second"]
    yield Figure("the mock model's own ceiling", ceiling, "a second", busiest, "our invocations")


def measure(scratch):
    for name, venv in VENVS.items():
        subprocess.run([ROOT / "scripts/make-venv", venv, HERE / name / "requirements.txt"], check=True)
    # Ninetrix listens on every interface with no authentication, so both run where there is only loopback.
    isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__, scratch]
    for line in subprocess.check_output(isolated, cwd=ROOT).splitlines():
        yield Figure(**json.loads(line))


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through `make bench`"
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


if __name__ == "__main__":
    raise_loopback()
    for figure in compare(Path(sys.argv[1])):
        print(json.dumps(asdict(figure)))
