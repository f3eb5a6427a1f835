"""Many runs waiting on a slow model at once."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from tests.bench import Figure
from tests.bench.rig import cpu_ms, memory_mb, mock_model
from tests.support.swarm import RELEASE_BIN, Swarm, agent, wait_for

RUNS, SENDERS, MODEL_MS = 10_000, 20, 5000


def send(swarm, count):
    with contextlib.closing(HTTPConnection(swarm.url.removeprefix("http://"))) as connection:
        for _ in range(count):
            body = f'{{"message": "delay {MODEL_MS} ping", "detach": true}}'.encode()
            connection.request("POST", "/invoke", body, {"Authorization": f"Bearer {swarm.token}"})
            response = connection.getresponse()
            assert response.status == 202, response.read()
            response.read()


def completed(swarm):
    count, page = 0, {"next": ""}
    while page["next"] is not None:
        page = swarm.http.get(
            "/runs", params={"status": "completed", "limit": 1000, "before": page["next"]}
        ).json()
        count += len(page["runs"])
    return count


def measure(scratch):
    with mock_model() as model, contextlib.closing(Swarm(scratch, env=model, bin_dir=RELEASE_BIN)) as swarm:
        swarm.up({"solo": agent("solo")})
        pid, began = swarm.pid("solo"), time.monotonic()
        with ThreadPoolExecutor(SENDERS) as pool:
            list(pool.map(send, [swarm] * SENDERS, [RUNS // SENDERS] * SENDERS))
        at_once = swarm.http.get("/status").json()["active_runs"]
        wait_for(lambda: not swarm.http.get("/status").json()["active_runs"], 300)
        took, cpu = time.monotonic() - began, cpu_ms([pid])
        assert completed(swarm) == RUNS
        peak = memory_mb(pid, "VmHWM")
    what = f"{RUNS:,} detached runs, the model taking {MODEL_MS // 1000} s"
    yield Figure(f"{what}: going at once", at_once, "runs")
    yield Figure(f"{what}: until all completed", took, "s")
    yield Figure(f"{what}: daemon CPU for each", cpu / RUNS, "ms")
    yield Figure(f"{what}: peak memory", peak, "MB", at_most=500)
