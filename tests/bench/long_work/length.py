"""What the length of one run costs: its own memory, a look at it, and the runs beside its readers."""

import contextlib
import multiprocessing
import statistics
import time

from tests.bench import Figure
from tests.bench.long_work import neighbours
from tests.bench.long_work.trial import LEVELS, do, reset_peak_memory
from tests.bench.rig import memory_mb

SHORT_TURNS = 50


def run_in_new_daemon(swarm, work, turns, levels=("worker",)):
    """Gives the top run's id and its daemon's peak."""
    swarm.ctl("restart")
    pid, job = swarm.pid(levels[0]), work.job(turns, levels[1:])
    reset_peak_memory(pid)
    trace_id = do(swarm, job)
    assert job.summaries, "the run was never compacted"
    return trace_id, memory_mb(pid, "VmHWM")


def median_reads_ms(swarm, paths, seconds):
    """The paths take turns, so that a busy moment of the machine's falls on all alike."""
    times, goes_on = {path: [] for path in paths}, neighbours.for_seconds(seconds)
    with contextlib.closing(neighbours.connect(swarm)) as connection:
        while goes_on() or len(times[paths[0]]) < 5:
            for path in paths:
                began = time.perf_counter()
                neighbours.request(swarm, connection, path)
                times[path].append((time.perf_counter() - began) * 1000)
    return [statistics.median(times[path]) for path in paths]


@contextlib.contextmanager
def reader(swarm, path):
    """Asks again as soon as it has its answer. It is a process, or it would hold up the timing threads."""
    context = multiprocessing.get_context("fork")
    done = context.Event()

    def read():
        connection = neighbours.connect(swarm)
        while not done.is_set():
            neighbours.request(swarm, connection, path)

    process = context.Process(target=read)
    process.start()
    try:
        yield
    finally:
        done.set()
        process.join()
    assert process.exitcode == 0, f"GET {path} failed"


def page_with(swarm, work, trace_id):
    """Gives the path of a page of 50 runs, that one among them, which later runs do not change."""
    for _ in range(48):
        swarm.invoke(work.corpus.take(100_000, 100_000).text)
    path = f"/runs?before={swarm.http.get('/runs?limit=1').json()['next']}"
    assert trace_id in [run["trace_id"] for run in swarm.http.get(path).json()["runs"]]
    return path


def long_run(trial):
    turns, seconds = trial.sizes.long_turns, trial.sizes.seconds
    with trial.swarm() as (swarm, work):
        short, _ = run_in_new_daemon(swarm, work, SHORT_TURNS)
        _, usual_mb = run_in_new_daemon(swarm, work, turns // 10)
        long, long_mb = run_in_new_daemon(swarm, work, turns)
        what = f"peak memory of a run of {turns:,} turns, against {turns // 10}"
        yield Figure(what, long_mb, "MB", usual_mb, at_most=1.2)

        with neighbours.instant_model(swarm, work):
            long_ms, short_ms = median_reads_ms(swarm, [f"/runs/{long}", f"/runs/{short}"], seconds / 3)
            what = f"`GET /runs/ID` at {turns:,} turns, against {SHORT_TURNS}"
            yield Figure(what, long_ms, "ms", short_ms, at_most=1.5)

            paths = {
                "polls that run": f"/runs/{long}",
                "lists it among runs of 100 KB messages": page_with(swarm, work, long),
                "reads its trace": f"/traces/{long}",
            }
            undisturbed = neighbours.undisturbed_ms(swarm, seconds)
            for doing, path in paths.items():
                with reader(swarm, path):
                    times = neighbours.short_runs_ms(swarm, neighbours.for_seconds(seconds))
                yield neighbours.slowdown(doing, times, undisturbed)


def long_tree(trial):
    turns = trial.sizes.long_turns
    with trial.swarm(LEVELS) as (swarm, work):
        usual_mb, long_mb = (
            run_in_new_daemon(swarm, work, count, LEVELS)[1] for count in (turns // 10, turns)
        )
    what = f"peak memory of the agent two levels above a run of {turns:,} turns, against {turns // 10}"
    yield Figure(what, long_mb, "MB", usual_mb, at_most=1.2)
