"""A daemon that reaches its limit on open files."""

import contextlib
import http.client
import os
import resource
import subprocess
from urllib.parse import urlparse

from tests.support.swarm import agent, wait_for


def keep_alive(swarm, stack):
    """A connection that has made one request with the token, and stays open."""
    connection = http.client.HTTPConnection("127.0.0.1", urlparse(swarm.url).port, timeout=30)
    stack.callback(connection.close)
    connection.request("GET", "/status", headers={"Authorization": f"Bearer {swarm.token}"})
    return connection


def is_answered(connection):
    response = connection.getresponse()
    return response.read() and response.status == 200


@contextlib.contextmanager
def no_descriptors(pid):
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    taken = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (min(set(range(len(taken) + 1)) - taken), limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


def test_it_accepts_again_as_soon_as_there_is_a_descriptor(swarm):
    swarm.up({"solo": agent("solo")})
    pid = swarm.pid("solo")
    with contextlib.ExitStack() as stack:
        assert is_answered(keep_alive(swarm, stack))
        with no_descriptors(pid):
            waiting = keep_alive(swarm, stack)
            wait_for(lambda: "out of file descriptors" in swarm.logs())
        assert is_answered(waiting)
    assert "ulimit -Hn" in swarm.logs()


def test_idle_connections_make_room_for_new_ones(swarm):
    swarm.write({"solo": agent("solo")})
    up = ["prlimit", "--nofile=128", *swarm.command("up", "--runtime", "process", "--port", "0")]
    subprocess.run(up, cwd=swarm.dir, env=swarm.env, check=True, capture_output=True)
    swarm.connect()
    with contextlib.ExitStack() as stack:
        assert all(is_answered(keep_alive(swarm, stack)) for _ in range(200))
        assert swarm.invoke()["status"] == "completed"
    assert "all that the limit on open files allows" in swarm.logs()


def test_a_model_call_names_the_cause_and_is_tried_again(swarm):
    swarm.up({"solo": agent("solo")})
    pid = swarm.pid("solo")
    assert swarm.http.get("/status").status_code == 200
    with no_descriptors(pid):
        run = swarm.invoke(detach=True)["trace_id"]
        wait_for(
            lambda: any("retrying" in line and "descriptors" in line for line in swarm.logs().split("\n"))
        )
    assert swarm.wait(run)["status"] == "completed"
