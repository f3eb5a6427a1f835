"""What benchmarks share: the mock model, the load generator and the kernel's accounts of a process."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.swarm import KEY, ROOT
from tests.support.swarm_state import tool_host_pids

PROGRAMS = ROOT / "build/bench"


@contextmanager
def mock_model():
    """Gives the environment that points provider `openai` at the mock. See mock_model.c for its replies."""
    with subprocess.Popen([PROGRAMS / "mock_model"], stdout=subprocess.PIPE, text=True) as mock:
        try:
            yield {"OPENAI_BASE_URL": mock.stdout.readline().strip(), "OPENAI_API_KEY": KEY}
        finally:
            mock.kill()


def load(url, body, expected, connections=1, seconds=2, token="none", headers=None):
    """Gives {requests, per_second, median_ms, p99_ms}, or fails on a wrong reply. See load.c."""
    url = httpx.URL(url)
    words = [PROGRAMS / "load", url.port, url.path, token, connections, seconds, json.dumps(body), *expected]
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
    return json.loads(subprocess.check_output(list(map(str, words)), env={"LOAD_HEADERS": lines}))


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def parent_of(pid):
    return int(_stat(pid)[1])


def family(pid):
    """The process and all below it."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(below for path in lists for child in path.read_text().split() for below in family(int(child))),
    ]


def tool_processes(swarm, name):
    """All in the agent's tool hosts."""
    return [pid for host in tool_host_pids(swarm, name) for pid in family(host)]


def cpu_ms(pids):
    return sum(int(ticks) for pid in pids for ticks in _stat(pid)[11:13]) * 1000 / os.sysconf("SC_CLK_TCK")


def reaped_cpu_ms(pids):
    """Of their children that have ended."""
    return sum(int(ticks) for pid in pids for ticks in _stat(pid)[13:15]) * 1000 / os.sysconf("SC_CLK_TCK")


def thread_cpu_ms(folder):
    """Exact, for one thread's folder in /proc."""
    return int((folder / "schedstat").read_text().split()[0]) / 1e6


def pss_mb(pids):
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def memory_mb(pid, field):
    """A field of the process's status, such as VmHWM."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6
