"""More work than the agent's memory or its provider has room for at once."""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.bench import Figure
from tests.support.model_server import Throttle
from tests.support.swarm import wait_for

CAPPED_RUNS, CAP_MIB, RESTARTS_TO_GIVE_UP, STALL_S = 20, 128, 3, 60
REQUESTS_A_SECOND = 20


def submit(swarm, job):
    """Sends it again for as long as the agent says that it has no room. Gives the run's id."""
    while (response := swarm.http.post("/invoke", json={"message": job.message, "detach": True})).is_error:
        assert response.status_code == 503, response.text
        time.sleep(float(response.headers["Retry-After"]))
    return response.json()["trace_id"]


def memory_cap(trial):
    turns, cap = trial.sizes.usual_turns, {"resources": {"memory": f"{CAP_MIB}Mi"}}
    limits = {"max_iterations": 2 * turns, "max_cost": 1000}  # the release gives such a file a budget of $1
    with trial.swarm(in_containers=True, runtime=cap, limits=limits) as (swarm, work):
        jobs, began = [work.job(turns) for _ in range(CAPPED_RUNS)], time.monotonic()
        runs = {submit(swarm, job): job for job in jobs}
        answers, changed = 0, time.monotonic()
        while True:
            time.sleep(1)
            (agent,) = swarm.json("status", status=None)["agents"]
            if work.counts["answers"] > answers:
                answers, changed = work.counts["answers"], time.monotonic()
            is_hopeless = agent["restarts"] >= RESTARTS_TO_GIVE_UP or time.monotonic() - changed > STALL_S
            if is_hopeless or (agent["healthy"] and not agent["active_runs"]):
                break
        seconds = time.monotonic() - began
        outcomes = [(swarm.run(trace_id), job) for trace_id, job in runs.items()]  # {} if the agent is down
        completed = [(run, job) for run, job in outcomes if run.get("status") == "completed"]
        for run, job in completed:
            job.check(run)
        assert work.counts["summaries"], "no run was compacted"
        for error in {str(run["error"]) for run, _ in outcomes if run.get("error")}:
            print(f"Under the memory cap, runs failed with {error}", file=sys.stderr)
    what = f"{CAPPED_RUNS} runs of {turns} turns under a cap of {CAP_MIB} MiB"
    yield Figure(f"{what}: completed", len(completed), "runs", at_least=CAPPED_RUNS)
    yield Figure(
        f"restarts meanwhile; the trial ends at {RESTARTS_TO_GIVE_UP}", agent["restarts"], "", at_most=0
    )
    yield Figure("time until it ended", seconds, "s")


def throttled(trial):
    count = trial.sizes.throttled_runs
    with trial.swarm() as (swarm, work):
        work.admit = Throttle(REQUESTS_A_SECOND).take
        jobs, began = [work.job(turns=0) for _ in range(count)], time.monotonic()
        with ThreadPoolExecutor(8) as pool:
            trace_ids = list(pool.map(submit, [swarm] * count, jobs))
        wait_for(lambda: not swarm.http.get("/status").json()["active_runs"], 1000, "the runs to end")
        seconds, runs = time.monotonic() - began, [swarm.run(trace_id) for trace_id in trace_ids]
    for job, run in zip(jobs, runs, strict=True):
        if run["status"] != "failed":
            job.check(run)
    what = f"{count} runs against {REQUESTS_A_SECOND} requests a second"
    yield Figure(f"{what}: failed", Counter(run["status"] for run in runs)["failed"], "runs", at_most=0)
    yield Figure(
        "requests for each answer", work.counts["requests"] / work.counts["answers"], "", at_most=1.5
    )
    yield Figure("time until all had ended", seconds, "s")
