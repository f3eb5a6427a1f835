"""How long short runs take while something else goes on in their agent."""

import contextlib
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

from tests.bench import Figure
from tests.bench.rig import mock_model

INTERVAL_S, MOST_WAITING = 0.02, 4000


def connect(swarm):
    return HTTPConnection(swarm.url.removeprefix("http://"), timeout=600)


def request(swarm, connection, path, body=None):
    """Costs far less than httpx does, which would hide the daemon's share of a short request."""
    connection.request("POST" if body else "GET", path, body, {"Authorization": f"Bearer {swarm.token}"})
    response = connection.getresponse()
    data = response.read()
    assert response.status == 200, data[:500]
    return data


@contextlib.contextmanager
def instant_model(swarm, work):
    """Starts the agent afresh, with its tools, on the mock that adds least to a run's time."""
    with mock_model() as env:
        swarm.ctl("down")
        swarm.up(work.agents(["worker"]), models=work.models(env["OPENAI_BASE_URL"]))
        yield


def short_runs_ms(swarm, goes_on):
    """Starts a run at each tick, whether or not the last has ended. A client that waited for each answer
    would send nothing during a stall, and so leave it out of the median."""
    own, connections, futures = threading.local(), [], []

    def one():
        if not hasattr(own, "connection"):
            own.connection = connect(swarm)
            connections.append(own.connection)
        began = time.perf_counter()
        assert b'"echo ping."' in request(swarm, own.connection, "/invoke", b'{"message": "ping"}')
        return (time.perf_counter() - began) * 1000

    with ThreadPoolExecutor(MOST_WAITING) as pool:
        while not futures or goes_on():
            futures.append(pool.submit(one))
            time.sleep(INTERVAL_S)
    for connection in connections:
        connection.close()
    return [future.result() for future in futures]


def for_seconds(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def undisturbed_ms(swarm, seconds):
    short_runs_ms(swarm, for_seconds(0.2))  # the first ones connect to the model and the tools
    return statistics.median(short_runs_ms(swarm, for_seconds(seconds)))


def slowdown(doing, times, undisturbed):
    what = f"other runs' median while one client {doing}, against none"
    return Figure(what, statistics.median(times), "ms", undisturbed, at_most=2)
