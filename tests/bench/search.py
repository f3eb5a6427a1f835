"""search_files_content against grep -r, on 10,000 source-sized files."""

import json
import random
import subprocess
import time

from tests.bench import Figure
from tests.bench.rig import mock_model
from tests.support.swarm import RELEASE_BIN, Swarm, agent

FILES, ROUNDS = 10_000, 7
WORDS = "static const char int return if else for while struct size_t length error value needed name".split()


def plant(folder):
    rng = random.Random(1)
    lines = [" ".join(rng.choices(WORDS, k=8)) + "\n" for _ in range(1000)]
    for n in range(FILES):
        path = folder / f"{n // 1000}/{n // 50}/{n}.c"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(rng.choices(lines, k=100)) + ("needle_42\n" if n % 2500 == 0 else ""))


def best_ms(action):
    """`action` gives what it found."""
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        found = action()
        times.append((time.perf_counter() - start) * 1000)
        assert found.count("needle_42") == 4, found
    return min(times)


def measure(scratch):
    with mock_model() as env:
        swarm = Swarm(scratch, "process", env, RELEASE_BIN)
        try:
            plant(swarm.dir / "src")
            swarm.up({"root": agent("root", toolsets=[{"type": "filesystem"}])})
            for kind, query, flag in [("text", "needle_42", "-F"), ("regex", "need[a-z]+_[0-9]+", "-E")]:
                arguments = json.dumps({"path": "src", "query": query, "is_regex": kind == "regex"})
                message, grep = f"tool search_files_content {arguments}", ["grep", "-rn", flag, query, "src"]
                ours = best_ms(lambda message=message: swarm.invoke(message)["result"])
                theirs = best_ms(lambda grep=grep: subprocess.check_output(grep, cwd=swarm.dir, text=True))
                yield Figure(
                    f"a run that searches 10,000 files for {kind}", ours, "ms", theirs, "grep -r", at_most=2
                )
        finally:
            swarm.close()
