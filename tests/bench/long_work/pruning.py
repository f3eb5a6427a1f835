"""What it takes to prune a large journal."""

import base64
import os
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure
from tests.bench.long_work import neighbours
from tests.bench.long_work.trial import do, reset_peak_memory, stored_bytes
from tests.bench.rig import memory_mb

FILLER_CALLS, FILLER_BYTES = 80, 100_000


class Noise:
    """In place of a passage. It hardly compresses, so it fills a journal three times as fast."""

    @property
    def text(self):
        return base64.b64encode(os.urandom(FILLER_BYTES * 3 // 4)).decode()


def fill(swarm, work, size):
    """With runs that each have as many bytes of results as 300 turns of real work do."""
    job = work.job(turns=1)
    job.steps[0] = job.steps[0]._replace(result=Noise())
    message = f'calls {FILLER_CALLS} read_file {{"job": "{job.name}", "step": 0}}'

    def keep_filling(_):
        while stored_bytes(swarm) < size:
            run = swarm.invoke(message)
            assert run["status"] == "completed", run

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(keep_filling, range(2)))


def prune(trial):
    size_mb = trial.sizes.pruned_mb
    with trial.swarm() as (swarm, work):
        trace_id = do(swarm, work.job(trial.sizes.usual_turns))
        with neighbours.instant_model(swarm, work):
            fill(swarm, work, size_mb * 1e6)
            filled = time.monotonic()
            swarm.ctl("restart")  # or the prune could reuse memory that the filling has freed
            time.sleep(1)  # the runs that are timed must be young enough to stay
            undisturbed = neighbours.undisturbed_ms(swarm, trial.sizes.seconds)
            pid, began = swarm.pid("worker"), time.monotonic()
            reset_peak_memory(pid)
            before_mb = memory_mb(pid, "VmRSS")
            with swarm.spawn("prune", "--older-than", f"{(began - filled) * 1000 - 500:.0f}ms") as command:
                times = neighbours.short_runs_ms(swarm, lambda: command.poll() is None)
                assert command.returncode == 0, command.stderr.read()
            seconds, added_mb = time.monotonic() - began, memory_mb(pid, "VmHWM") - before_mb
            left = swarm.http.get("/runs", params={"limit": 1000, "status": "completed"}).json()
            while left["next"]:
                left = swarm.http.get("/runs", params={"limit": 1000, "before": left["next"]}).json()
            assert not swarm.run(trace_id) and {run["message"] for run in left["runs"]} <= {"ping"}
    yield neighbours.slowdown("prunes", times, undisturbed)
    yield Figure("the slowest of them", max(times), "ms")
    yield Figure(f"memory to prune a journal of {size_mb:,} MB", added_mb, "MB", at_most=16)
    yield Figure("time to prune it", seconds, "s")
