"""How soon a killed daemon is back at work, and whether its past slows it."""

import contextlib
import os
import signal
import sqlite3
import statistics
import time

import httpx

from tests.bench import Figure
from tests.bench.rig import memory_mb, mock_model
from tests.support.swarm import RELEASE_BIN, Swarm, agent

RUNS = 1000
COPY_THE_FIRST_RUN = """
    CREATE TEMP TABLE copies AS
        WITH RECURSIVE up(n) AS
            (SELECT max(number) + 1 FROM runs UNION ALL SELECT n + 1 FROM up WHERE n < {total})
        SELECT n, printf('%032x', n) AS id FROM up;
    INSERT INTO runs (number, trace_id, root_trace_id, caller, settings, status, ended_record, ended_ms)
        SELECT n, id, id, caller, settings, status, ended_record + ((n - 1) << 32), ended_ms
        FROM copies, runs WHERE number = 1;
    INSERT INTO records (id, type, size, blobs, body)
        SELECT records.id + ((n - 1) << 32), type, size, blobs, replace(body, '{first}', copies.id)
        FROM copies CROSS JOIN records WHERE records.id >> 32 = 1 AND records.id < 2 << 32;
"""


def milliseconds_after_a_kill(swarm, is_back):
    """The supervisor starts the daemon again within a few of them."""
    swarm.ctl("restart")  # resets its delay
    pid = swarm.pid("solo")
    began = time.monotonic()
    os.kill(pid, signal.SIGKILL)
    while True:
        with contextlib.suppress(httpx.TransportError):
            if is_back(pid):
                return (time.monotonic() - began) * 1000


def model_connections(pid):
    with contextlib.suppress(OSError):
        return len(os.listdir(f"/proc/{pid}/fd"))
    return 0


def resuming(swarm):
    swarm.up({"solo": agent("solo")})
    for _ in range(RUNS):
        swarm.invoke("delay 600000 ping", detach=True)

    def all_going(killed):
        pid = swarm.pid("solo")
        return pid != killed and model_connections(pid) > RUNS

    took = milliseconds_after_a_kill(swarm, all_going)
    assert swarm.http.get("/status").json()["active_runs"] == RUNS
    return Figure(f"kill to {RUNS:,} runs all back at their model", took, "ms", at_most=1000)


def starting(swarm, first, total):
    swarm.ctl("down")
    with contextlib.closing(sqlite3.connect(next(swarm.home.rglob("journal.db")))) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {COPY_THE_FIRST_RUN.format(total=total, first=first)}")
    os.sync()
    swarm.up()
    assert swarm.run(f"{total:032x}")["status"] == "completed"
    times = [milliseconds_after_a_kill(swarm, lambda _: swarm.invoke("ping")) for _ in range(9)]
    return statistics.median(times), memory_mb(swarm.pid("solo"), "RssAnon")


def measure(scratch):
    with mock_model() as model:
        with contextlib.closing(Swarm(scratch / "busy", env=model, bin_dir=RELEASE_BIN)) as swarm:
            yield resuming(swarm)
        with contextlib.closing(Swarm(scratch / "old", env=model, bin_dir=RELEASE_BIN)) as swarm:
            swarm.up({"solo": agent("solo")})
            first = swarm.invoke("ping")["trace_id"]
            few, many = (starting(swarm, first, total) for total in (10_000, 1_000_000))
    baseline = "with 10,000"
    yield Figure(
        "kill to next answer, with 1,000,000 finished runs", many[0], "ms", few[0], baseline, at_most=1.25
    )
    yield Figure("daemon's heap, with 1,000,000 finished runs", many[1], "MB", few[1], baseline, at_most=1.25)
