"""A gigabyte of materials into a Task and out again, through the front door, in containers."""

import hashlib
import os
import statistics
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench import Figure
from tests.support.swarm import KEY, RELEASE_BIN, Swarm, agent
from tests.support.tasks import task

MEGABYTES = 1024


def write_materials(path):
    digest = hashlib.blake2b()
    with zipfile.ZipFile(path, "w") as archive, archive.open("data", "w", force_zip64=True) as data:
        for _ in range(MEGABYTES):
            data.write(block := os.urandom(1 << 20))
            digest.update(block)
    return digest.digest()


def peak_mb(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def round_trip(swarm):
    start = time.perf_counter()
    run = swarm.json("task", "start", "pass", "--materials", "in.zip", timeout=600)
    swarm.ctl("task", "outputs", run["id"], "-o", "out.zip", timeout=600)
    return time.perf_counter() - start


def measure(scratch):
    swarm = Swarm(scratch, "docker", {"OPENAI_API_KEY": KEY}, RELEASE_BIN)
    try:
        expected = write_materials(swarm.dir / "in.zip")
        tasks = {"pass": task("worker", "mv materials/data data", outputs=["data"])}
        swarm.up({name: agent(name) for name in ["main", "worker"]}, tasks=tasks)
        times = []
        with ThreadPoolExecutor(1) as pool:
            trip = pool.submit(round_trip, swarm)
            while not trip.done():
                asked = swarm.http.get("/agents/worker/health").raise_for_status()
                times.append(asked.elapsed.total_seconds() * 1000)
                time.sleep(0.005)
        with zipfile.ZipFile(swarm.dir / "out.zip") as archive, archive.open("data") as data:
            assert hashlib.file_digest(data, "blake2b").digest() == expected
        yield Figure("1 GB into a Task, verified, and out as a ZIP", trip.result(), "s")
        for name, role in [("main", "the front door"), ("worker", "the Task's agent")]:
            yield Figure(f"peak RSS of {role} meanwhile", peak_mb(swarm.pid(name)), "MB", at_most=50)
        slow = statistics.quantiles(times, n=100)[-1]
        yield Figure("/health through both daemons meanwhile, p99", slow, "ms", at_most=50)
    finally:
        swarm.close()
        for name in ["in.zip", "out.zip"]:
            (swarm.dir / name).unlink(missing_ok=True)
