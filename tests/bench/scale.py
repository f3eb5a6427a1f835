"""Whether a command's cost grows faster than its job: each at some size, and at ten times that."""

import os
import subprocess
from contextlib import closing

from tests.bench import Figure
from tests.support.swarm import KEY, RELEASE_BIN, Swarm, agent
from tests.support.swarm_state import agent_dir

SHELL = {"toolsets": [{"type": "shell"}]}


def cost(swarm, *words):
    """(CPU ms, peak MB) of one command. A child starts at its parent's peak, so `time` stands between."""
    report = swarm.home / "peak"
    command = ["/usr/bin/time", "-f", "%M", "-o", report, *swarm.command(*words)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen(command, cwd=swarm.dir, env=swarm.env, **quiet)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0, words
    return (usage.ru_utime + usage.ru_stime) * 1000, int(report.read_text()) * 1024 / 1e6


def new_swarm(base):
    return closing(Swarm(base, "process", {"OPENAI_API_KEY": KEY}, RELEASE_BIN))


def write_team(swarm, size):
    workers = {f"worker{number}": agent("gpt-4o", **SHELL) for number in range(1, size)}
    swarm.write({"lead": agent("gpt-4o", sub_agents=list(workers), **SHELL), **workers})


def fill(folder, files, size=10):
    for number in range(files):
        path = folder / f"{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(size))


def life(base, agents):
    with new_swarm(base) as swarm:
        write_team(swarm, agents)
        return {
            "`up`": cost(swarm, "up", "--runtime", "process", "--port", 0),
            "`up` with nothing to change": cost(swarm, "up"),
            "`status`": cost(swarm, "status"),
            "`logs`": cost(swarm, "logs", "--no-follow"),
            "`restart`": cost(swarm, "restart"),
            "`down`": cost(swarm, "down"),
        }


def start_in(base, files):
    with new_swarm(base) as swarm:
        write_team(swarm, 10)
        fill(swarm.dir, files)
        return {"`up` of 10 agents": cost(swarm, "up", "--runtime", "process", "--port", 0)}


def round_trip(base, files, size):
    with new_swarm(base) as swarm:
        swarm.up({"solo": agent("gpt-4o", workspace="private", **SHELL)})
        fill(agent_dir(swarm, "solo") / "tools/workspace", files, size)
        return {
            "`backup`": cost(swarm, "backup", base / "saved"),
            "`restore`": cost(swarm, "restore", base / "saved", "--replace"),
        }


JOBS = [
    ("agents as processes", 25, life),
    ("files in the workspace", 3_000, start_in),
    ("small files", 1_000, lambda base, files: round_trip(base, files, 10)),
    ("MB", 5, lambda base, megabytes: round_trip(base, 1, megabytes * 10**6)),
]


def measure(scratch):
    for index, (unit, size, job) in enumerate(JOBS):
        small, large = (job(scratch / f"{index}-{count}", count) for count in (size, 10 * size))
        for what in small:
            title, baseline = f"{what}, {10 * size:,} {unit}", f"{size:,} {unit}"
            yield Figure(f"{title}: CPU", large[what][0], "ms", small[what][0], baseline, at_most=12)
            yield Figure(f"{title}: peak memory", large[what][1], "MB", small[what][1], baseline, at_most=10)
