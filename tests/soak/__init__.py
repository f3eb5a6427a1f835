"""Works a small swarm at a steady pace, and checks that every run ends and that no daemon grows."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.bench.rig import family
from tests.soak.long_work import LEVELS, LongWork
from tests.soak.work import AGENTS, WEIGHTS, assert_done, script
from tests.support.swarm import wait_for
from tests.support.swarm_state import tool_host_pids

CORE_SHARE = 0.24  # for the swarm and the test together
PRINTED_SAMPLES, JOBS_IN_A_ROUND, JOBS_AT_ONCE = 60, 24, 8
WARM_UP_RUNS = 7000


class Sample(NamedTuple):
    """Of a daemon and its tool hosts."""

    kib: int
    descriptors: int


SLACK = Sample(kib=512, descriptors=4)  # for the heap's gaps, and for connections kept to be used again


def read(path):
    return Path(path).read_text().split()


def sample(pids):
    def kib(status):
        return sum(int(status[status.index(key) + 1]) for key in ("RssAnon:", "VmSwap:"))

    def attempt():
        try:
            members = [member for pid in pids for member in family(pid)]
            return Sample(
                sum(kib(read(f"/proc/{member}/status")) for member in members),
                sum(len(os.listdir(f"/proc/{member}/fd")) for member in members),
            )
        except (OSError, ValueError):  # a tool's process is just ending
            return None

    return wait_for(attempt, what=f"processes {pids} and their children to be there to measure")


def cpu_seconds(pids):
    members = [member for pid in pids for member in family(pid)]
    ticks = sum(int(field) for member in members for field in read(f"/proc/{member}/stat")[13:17])
    return ticks / os.sysconf("SC_CLK_TCK") + time.process_time()


def growth(samples):
    """What has a higher floor in the last quarter than in the second. The first is for pools to fill."""
    quarter = max(len(samples) // 4, 1)
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    for field, slack in SLACK._asdict().items():
        before, after = (min(getattr(one, field) for one in part) for part in (early, late))
        if after > before + slack:
            yield f"{field} went from {before} to {after}"


def all_runs_have_ended(swarm):
    page = swarm.http.get("/runs", params={"all": "true", "status": "unfinished"}).json()
    return not page["runs"] and not page.get("missing")


def fill_front_store(swarm, model):
    """Its audit trail gains a line with each run, so its page cache would still be filling late in a soak."""
    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        for run in pool.map(swarm.invoke, ["hello"] * WARM_UP_RUNS):
            assert_done(run)
            model.forget_requests()


def soak(swarm, model, real_work, seconds, seed):
    """Prints the samples, and returns the counts and what grew. A wrong outcome fails an assertion."""
    agents, long_work = AGENTS | real_work.agents(LEVELS), LongWork(real_work)
    weights = WEIGHTS | long_work.weights
    chance, counts, samples = random.Random(seed), Counter(), {name: [] for name in agents}
    script(model)
    swarm.up(agents, models=real_work.models())
    fill_front_store(swarm, model)
    pids = {name: swarm.pid(name) for name in agents}
    hosts = {name: tool_host_pids(swarm, name) for name in agents}
    everyone = [*pids.values(), *(pid for found in hosts.values() for pid in found)]
    started, cpu_before, cpu, due = time.monotonic(), cpu_seconds(everyone), 0, 0
    print("seconds", *(f"{name + ' KiB/fds':>16}" for name in agents), flush=True)

    with ThreadPoolExecutor(JOBS_AT_ONCE) as pool:
        while (elapsed := time.monotonic() - started) < seconds:
            jobs = chance.choices(list(weights), weights.values(), k=JOBS_IN_A_ROUND)
            for future in [pool.submit(job, swarm, random.Random(chance.random())) for job in jobs]:
                future.result()
            wait_for(lambda: all_runs_have_ended(swarm), 60, "every run to end")
            rejected = model.rejected + real_work.server.rejected
            assert not rejected, rejected[0].fault
            counts.update(job.__name__.replace("_", " ") for job in jobs)
            counts["model requests"] += model.forget_requests()

            with suppress(FileNotFoundError, ProcessLookupError):  # the next round makes up for it
                cpu = cpu_seconds(everyone) - cpu_before
            time.sleep(max(0, started + cpu / CORE_SHARE - time.monotonic()))
            for name, pid in pids.items():
                samples[name].append(sample([pid, *hosts[name]]))
            if elapsed >= due:
                due += seconds / PRINTED_SAMPLES
                row = ("{:>12}/{:<3}".format(*taken[-1]) for taken in samples.values())
                print(f"{elapsed:7.0f}", *row, flush=True)

    assert {name: swarm.pid(name) for name in agents} == pids, "an agent was restarted"
    counts["model requests"] += real_work.counts["requests"]
    counts["summaries"], counts["runs pruned"] = real_work.counts["summaries"], sum(long_work.pruned)
    counts["runs kept"] = sum(count_runs(swarm, name) for name in agents)
    counts["CPU seconds"] = round(cpu)
    return counts, [f"{name}: {fault}" for name, taken in samples.items() for fault in growth(taken)]


def count_runs(swarm, name):
    count, page = 0, {"next": ""}
    while page["next"] is not None:
        before = {"before": page["next"]} if page["next"] else {}
        page = swarm.http.get(f"/agents/{name}/runs", params={"limit": 1000, **before}).json()
        count += len(page["runs"])
    return count
