"""Exporting and importing an agent, as its Skill gains files or bytes."""

import random
import subprocess

from tests.bench import Figure
from tests.bench.loading import children_cpu_seconds
from tests.support.swarm import RELEASE_BIN, Swarm, agent


def cost(swarm, *args):
    """The command's CPU in ms, and its peak memory in MB."""
    start = children_cpu_seconds()
    command = ["/usr/bin/time", "-q", "-f", "%M", *swarm.command(*args)]
    done = subprocess.run(command, cwd=swarm.dir, env=swarm.env, capture_output=True, check=True)
    return (children_cpu_seconds() - start) * 1000, int(done.stderr.split()[-1]) / 1000


def round_trip(scratch, files, size):
    swarm = Swarm(scratch / f"{files}-{size}", bin_dir=RELEASE_BIN)
    (swarm.dir / "skill").mkdir()
    (swarm.dir / "skill/SKILL.md").write_text("Use the files.")
    for n in range(files):
        (swarm.dir / f"skill/{n}").write_bytes(random.Random(n).randbytes(size))
    try:
        swarm.up({"root": agent("root", model="ollama/m", skills=["./skill"])})
        steps = [
            cost(swarm, "agent", "export", "root"),
            cost(swarm, "agent", "import", "root.zip", "--as", "twin"),
        ]
        return sum(ms for ms, _ in steps), max(megabytes for _, megabytes in steps)
    finally:
        swarm.close()


def measure(scratch):
    (few, _), (many, _) = round_trip(scratch, 200, 2000), round_trip(scratch, 2000, 2000)
    yield Figure("export and import an agent with 2,000 files: CPU", many, "ms", few, "200", at_most=12)
    (_, small), (_, large) = round_trip(scratch, 1, 3_000_000), round_trip(scratch, 1, 30_000_000)
    yield Figure("the same with one file of 30 MB: memory", large, "MB", small, "3 MB", at_most=1.5)
