"""The stated limits, at their defaults and under a memory cap; and connections that show no token.

Memory caps need the release build, since a sanitizer reserves more memory than any cap allows.
"""

import contextlib
import http.client
import os
import select
import socket
import struct
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlparse

import pytest

from tests.support.model_server import Gate, call, say
from tests.support.swarm import RELEASE_BIN, agent, wait_for
from tests.support.tasks import task, zipped
from tests.support.tool_use import tool_user, use

MIB = 1 << 20
CPU_SECONDS = 10  # a refusal takes a small part of this, and the work refused would take far more


@pytest.fixture
def release(make_swarm):
    return make_swarm(bin_dir=RELEASE_BIN)


def capped(swarm, *args, **caps):
    """Runs swarmctl. The caps are prlimit's, and pass on to all that it starts."""
    options = [f"--{name}={value}" for name, value in {"cpu": CPU_SECONDS, **caps}.items()]
    command = ["prlimit", *options, *swarm.command(*args)]
    return subprocess.run(command, cwd=swarm.dir, env=swarm.env, capture_output=True, text=True, timeout=60)


def up_capped(swarm, **caps):
    done = capped(swarm, "up", "--runtime", "process", "--port", "0", **caps)
    assert done.returncode == 0, done.stderr
    swarm.connect()


def assert_no_restart(swarm):
    assert [row["restarts"] for row in swarm.json("status")["agents"]] == [0]


def address(swarm):
    return "127.0.0.1", urlparse(swarm.url).port


def test_an_agentfile_far_past_a_limit(release):
    head = "agents:\n  a: {model: openai/m}\n"
    doubling = "".join(f"x-{i + 1}: &n{i + 1} [*n{i}, *n{i}]\n" for i in range(60))
    files = [
        (head + "x-deep: " + "[" * MIB + "]" * MIB, "64 levels"),
        (head + "x-0: &n0 a\n" + doubling, "1000000 nodes"),
        (head + "x-wide: [" + "a," * 2_000_000 + "]", "1000000 nodes"),
        (head + "".join(f"  a{i}: {{model: openai/m}}\n" for i in range(20_000)), "limit of 250"),
    ]
    for text, limit in files:
        done = capped(release.write(text), "validate", data=256 * MIB)
        assert done.returncode == 2 and limit in done.stdout + done.stderr, (limit, done.stderr[:500])
    os.truncate(release.dir / "agentfile.yaml", 4096 * MIB)
    done = capped(release, "validate", data=32 * MIB)
    assert done.returncode == 2 and "limit of 4 MiB" in done.stdout + done.stderr


def test_a_body_a_result_or_a_zip_far_past_its_limit(release, model):
    solo = tool_user("solo", {"type": "shell"})
    release.write({"solo": solo}, tasks={"take": task("solo", "true")})
    up_capped(release, data=160 * MIB)

    with socket.create_connection(address(release), timeout=30) as raw:
        head = f"POST /invoke HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {release.token}\r\n"
        raw.sendall(f"{head}Content-Length: {1 << 40}\r\n\r\n".encode())
        assert b"limit of 32 MiB" in raw.makefile("rb").read()
    with socket.create_connection(address(release), timeout=30) as raw:
        raw.sendall(f"{head}Transfer-Encoding: chunked\r\n\r\n{1 << 40:x}\r\n".encode() + bytes(33 * MIB))
        refusal = http.client.HTTPResponse(raw)
        refusal.begin()
        assert refusal.status == 413 and b"limit of 32 MiB" in refusal.read()
    unannounced = release.http.post("/invoke", content=(bytes(MIB) for _ in range(200)))
    assert unannounced.status_code == 413 and "limit of 32 MiB" in unannounced.text

    (result,) = use(release, model, "solo", call("shell", cmd="yes a line of text | head -c 300M"))
    assert len(result.text.encode()) <= 100 << 10 and "tool-results/" in result.text

    sizes = struct.pack("<I", 12345), struct.pack("<I", 2049 * MIB)
    for archive, limit in [
        (zipped({"zeros": bytes(12345)}).replace(*sizes), "limit of 2 GiB"),
        (zipped({str(n): "" for n in range(100_001)}, zipfile.ZIP_STORED), "limit of 100000"),
    ]:
        refusal = release.http.post("/tasks/take/runs", content=archive)
        assert refusal.status_code == 413 and limit in refusal.text, refusal.text
    assert_no_restart(release)


def test_one_run_too_many(release):
    (release.dir / "replies.yaml").write_text("solo: [{text: at last, delay: 10m}]")
    up_capped(release.write({"solo": agent("solo", model="scripted/replies.yaml")}), data=500 * MIB)

    def send(count):
        with contextlib.closing(http.client.HTTPConnection(*address(release), timeout=60)) as connection:
            for _ in range(count):
                body, token = b'{"message": "go", "detach": true}', f"Bearer {release.token}"
                connection.request("POST", "/invoke", body, {"Authorization": token})
                response = connection.getresponse()
                assert response.status == 202, response.read()
                response.read()

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(send, [500] * 20))
    busy = release.http.post("/invoke", json={"message": "one more"})
    assert (busy.status_code, busy.headers["Retry-After"]) == (429, "1") and "limit of 10000" in busy.text
    assert_no_restart(release)


def is_closed(raw):
    watcher = select.poll()
    watcher.register(raw, select.POLLRDHUP)
    return bool(watcher.poll(0))


def offer(raw, data):
    with contextlib.suppress(ConnectionError):
        raw.sendall(data)


def test_strangers_keep_no_caller_out_and_do_not_stay(swarm, model):
    gate = Gate()
    model.on("solo", lambda request: say(gate, "at last") if request.last_user == "long" else "at once")
    up_capped(swarm.write({"solo": agent("solo")}), nofile=256)
    openings = [
        b"",
        b"GET /runs HTTP/1.1\r\nX-Slow: ",
        b"POST /sessions HTTP/1.1\r\nHost: x\r\nContent-Length: 100000\r\n\r\n",
        b"GET /health HTTP/1.1\r\nHost: x\r\n\r\nGET /",
    ]
    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as stack:
        stack.callback(gate.open)
        waiting = pool.submit(swarm.invoke, "long")
        gate.wait_reached()
        strangers = []
        for opening in openings * 100:
            strangers.append(stack.enter_context(socket.create_connection(address(swarm), timeout=30)))
            offer(strangers[-1], opening)
        assert swarm.invoke()["result"] == "at once"
        staying = [raw for raw in strangers if not is_closed(raw)]
        assert len(openings) <= len(staying) <= 256 // 8, "room is made at once, not by waiting"

        def trickle():
            for raw in strangers[1::4] + strangers[2::4] + strangers[3::4]:
                if not is_closed(raw):
                    offer(raw, b"a")
            time.sleep(0.2)
            return all(map(is_closed, strangers))

        wait_for(trickle, 40, "the idle and the slow to be dropped")
        gate.open()
        assert waiting.result()["result"] == "at last"


def test_strangers_share_their_memory(release):
    hook = {"type": "webhook", "endpoint": "/push", "message": "Review it"}
    release.write({"solo": agent("solo")}, triggers=[hook], limits={"max_request_bytes": "4MiB"})
    up_capped(release, data=64 * MIB)
    head = f"POST /push HTTP/1.1\r\nHost: x\r\nContent-Length: {4 * MIB}\r\n\r\n".encode()
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            raw = stack.enter_context(socket.create_connection(address(release), timeout=30))
            offer(raw, head + bytes(3 * MIB))
        (webhook,) = release.json("trigger", "list")["webhooks"]
        secret = {"Authorization": f"Bearer {webhook['secret']}"}
        assert release.http.post("/push", content="news", headers=secret).status_code == 202
    assert_no_restart(release)
