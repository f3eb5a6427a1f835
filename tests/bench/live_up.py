"""`up` on a swarm that is already in line with its file, beside a cold `up` of the same swarm."""

import statistics
import time

from tests.bench import Figure
from tests.support.swarm import KEY, Swarm, agent

AGENTS, ROUNDS, REPEATS = 10, 3, 5


def timed_up(swarm):
    began = time.perf_counter()
    done = swarm.ctl("up", "--runtime", swarm.runtime, "--port", "0")
    return (time.perf_counter() - began) * 1000, done.stdout


def measure(scratch):
    swarm = Swarm(scratch, "docker", {"OPENAI_API_KEY": KEY})
    helpers = {f"a{number}": agent(f"a{number}") for number in range(1, AGENTS)}
    swarm.write({"lead": agent("lead", collaborators=list(helpers)), **helpers})
    cold, unchanged = [], []
    try:
        timed_up(swarm)  # imports the image, which no later `up` pays for
        for _ in range(ROUNDS):
            swarm.ctl("down", "--volumes")
            cold.append(timed_up(swarm)[0])
            for _ in range(REPEATS):
                ms, said = timed_up(swarm)
                assert "up to date" in said, said
                unchanged.append(ms)
    finally:
        swarm.close()
    what = f"`up` of {AGENTS} containers with nothing changed"
    yield Figure(
        what, statistics.median(unchanged), "ms", statistics.median(cold), "a cold `up`", at_most=0.1
    )
