"""What the cases share: their sizes, a swarm of one build, and the kernel's accounts of it."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support.real_work import RealWork
from tests.support.swarm import Swarm

LEVELS = ["lead", "mid", "worker"]


class Sizes(NamedTuple):
    long_turns: int
    usual_turns: int  # of a tree, and of each run under the memory cap
    exchanges: int
    pruned_mb: int
    throttled_runs: int
    seconds: float  # for each median


FULL = Sizes(long_turns=2000, usual_turns=300, exchanges=300, pruned_mb=1000, throttled_runs=300, seconds=3)
QUICK = Sizes(long_turns=500, usual_turns=60, exchanges=120, pruned_mb=60, throttled_runs=100, seconds=1)


@dataclass
class Trial:
    folder: Path
    bin: Path
    sizes: Sizes

    @contextlib.contextmanager
    def swarm(self, names=("worker",), in_containers=False, **keys):
        """Gives the swarm, which is up, and its load."""
        runtime = "docker" if in_containers else "process"
        with RealWork() as work, contextlib.closing(Swarm(self.folder, runtime, bin_dir=self.bin)) as swarm:
            work.up(swarm, names, **keys)
            yield swarm, work


def do(swarm, job):
    """Gives the run's id."""
    run = swarm.invoke(job.message)
    job.check(run)
    return run["trace_id"]


def reset_peak_memory(pid):
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def stored_bytes(swarm):
    """Of every file in the folders of the journals and of the front store."""
    folders = {path.parent for name in ("journal.db", "front.db") for path in swarm.home.rglob(name)}
    return sum(path.stat().st_size for folder in folders for path in folder.rglob("*") if path.is_file())
