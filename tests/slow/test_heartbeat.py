"""A stream's heartbeat comes every 15 seconds, too seldom for `make test`."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.swarm import agent, read_events


def test_no_heartbeat_falls_inside_a_relayed_event(swarm, model):
    def answer_in_halves(listener):
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(
                b'HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: {"delta":"one '
            )
            time.sleep(16)
            connection.sendall(b'piece"}\n\n')

    swarm.up({"lead": agent("lead")})
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(15)
        pool.submit(answer_in_halves, listener)
        member = {"url": f"http://127.0.0.1:{listener.getsockname()[1]}", "token": "t"}
        swarm.http.patch("/spec", json={"agents": {"slow": member}}).raise_for_status()
        with swarm.http.stream("GET", f"/agents/slow/runs/{'0' * 32}/events") as response:
            assert [event["delta"] for event in read_events(response)] == ["one piece"]
