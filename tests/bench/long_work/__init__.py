"""Long, real work, by today's build and by the last release, through commands and HTTP alone."""

import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

from tests.bench.long_work import length, limits, pruning, storage
from tests.bench.long_work.trial import FULL, Trial
from tests.release import build as release
from tests.support.swarm import RELEASE_BIN, ROOT

CASES = {
    "length": length.long_run,
    "levels": length.long_tree,
    "tree": storage.tree,
    "chat": storage.chat,
    "prune": pruning.prune,
    "cap": limits.memory_cap,
    "throttle": limits.throttled,
}


def optimised_release():
    """The tests' build of the release is not optimised, which would count against it here."""
    release.build()
    folder = ROOT / "build/bench" / release.COMMIT[:7]
    command = ["make", f"-j{os.cpu_count()}", "binaries", f"BUILD={folder}", "CFLAGS=-O2 -w"]
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(command, cwd=release.SOURCE, env=env, stdout=subprocess.DEVNULL, check=True)
    return folder / "bin"


def run_case(name, scratch, bin_dir, sizes):
    began = time.monotonic()
    figures = list(CASES[name](Trial(scratch / name, bin_dir, sizes)))
    shutil.rmtree(scratch / name)
    print(f"{name} took {time.monotonic() - began:.0f} s with {bin_dir}", file=sys.stderr)
    return figures


def measure(scratch, cases=CASES, sizes=FULL, bin_dir=RELEASE_BIN, with_release=True):
    release_bin = with_release and optimised_release()
    for name in cases:
        figures = run_case(name, scratch, bin_dir, sizes)
        if with_release:
            pairs = zip(figures, run_case(name, scratch, release_bin, sizes), strict=True)
            figures = [replace(ours, released=released) for ours, released in pairs]
        yield from figures
