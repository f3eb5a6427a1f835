"""What a shell call costs beyond the command, and how the daemon answers while tools are busy."""

import json
import os
import re
import statistics
import time
from pathlib import Path

from tests.bench import Figure
from tests.bench.rig import load, mock_model, tool_processes
from tests.support.swarm import RELEASE_BIN, Swarm, agent


def timed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def spawn_directly():
    os.waitpid(os.posix_spawn("/bin/bash", ["/bin/bash", "-c", "true"], {"LANG": "C.UTF-8"}), 0)


def message(tool, **arguments):
    return f"tool {tool} {json.dumps(arguments)}"


def run_ms(swarm, tool, **arguments):
    body = {"message": message(tool, **arguments), "yolo": True}
    return load(f"{swarm.url}/invoke", body, ['"completed"'], seconds=1, token=swarm.token)["median_ms"]


def extra_ms(swarm):
    """A run with a `think` call has the same two model calls, so the difference is the shell call's."""
    direct = statistics.median(timed_ms(spawn_directly) for _ in range(300))
    return run_ms(swarm, "shell", cmd="true") - run_ms(swarm, "think", thought="true") - direct


def busy_health_ms(swarm):
    """Waiting, computing and flooding the daemon with output, all at once."""
    commands = ["sleep 60"] * 8 + ["while :; do :; done", "yes"]
    runs = [swarm.invoke(message("shell", cmd=cmd, timeout=60), yolo=True, detach=True) for cmd in commands]
    times = [timed_ms(lambda: swarm.http.get("/health").raise_for_status()) for _ in range(1000)]
    for run in runs:
        assert swarm.run(run["trace_id"])["status"] == "running"
        swarm.http.post(f"/runs/{run['trace_id']}/cancel")
    return statistics.quantiles(times, n=100)[-1]


def helpers_mb(pids):
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(r"Private_Dirty:\s*(\d+)", rollups))) * 1024 / 1e6


def measure(scratch):
    for runtime in ["process", "docker"]:
        with mock_model() as env:
            swarm = Swarm(scratch / runtime, runtime, env, RELEASE_BIN)
            try:
                swarm.up({"dev": agent("dev", toolsets=[{"type": "shell"}, {"type": "think"}])})
                yield Figure(
                    f"idle tool host, private memory ({runtime})",
                    helpers_mb(tool_processes(swarm, "dev")),
                    "MB",
                )
                extra = statistics.median(extra_ms(swarm) for _ in range(3))
                yield Figure(f"shell call beyond spawning directly ({runtime})", extra, "ms", at_most=2)
                yield Figure(
                    f"/health with tools busy, p99 ({runtime})", busy_health_ms(swarm), "ms", at_most=10
                )
            finally:
                swarm.close()
