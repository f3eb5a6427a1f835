"""The kinds of work in a soak. Each checks its own outcome, and its message tells the models what to do."""

import socket
import struct
import time
from urllib.parse import urlparse

from tests.support.events import events_of, texts
from tests.support.model_server import call, calls, error, say
from tests.support.swarm import agent
from tests.support.teams import fan_out, shell_agent, transfer

AGENTS = {
    "lead": agent("lead", collaborators=["mid", "scribe"], toolsets=[{"type": "think"}, {"type": "todo"}]),
    "mid": agent("mid", model="anthropic/mid", collaborators=["scribe", "guarded"]),
    "scribe": agent(
        "scribe",
        toolsets=[{"type": "shell"}, {"type": "filesystem"}],
        permissions={"allow": ["shell", "filesystem"]},
    ),
    "guarded": shell_agent("guarded", asks=True),
    "unlucky": agent("unlucky", limits={"model_retry_timeout": "1s"}),  # its provider never comes back
}
DONE = say("It ", "is ", "done.", delay=0.01)
LONG = say(*["x" * 8000] * 24)
AT_ONCE = {"Retry-After": "0"}
# By message, then by turn. DONE follows the last.
REPLIES = {
    "think": [calls(call("think", thought="hm"), call("no_such_tool"))],
    "hand off": [transfer("mid", "hand on")],
    "hand on": [transfer("scribe", "use tools")],
    "fan out": [fan_out("mid", "scribe", "scribe")],
    "use tools": [
        calls(call("shell", cmd="echo hello"), call("write_file", path="note.txt", content="hello")),
        calls(call("read_file", path="note.txt"), call("read_file", path="absent.txt")),
    ],
    "ask": [transfer("mid", "ask on")],
    "ask on": [transfer("guarded", "greet")],
    "greet": [calls(call("shell", cmd="echo hello"))],
    "stall in a model": [transfer("mid", "stall")],
    "stall": [say("Wait", 3, "ed.")],
    "stall in a tool": [transfer("scribe", "sleep")],
    "sleep": [calls(call("shell", cmd="sleep 20"))],
    "talk": [LONG],
    "fail": [error(400)],
    "fail for good": [error(503, headers=AT_ONCE)],
    "fail below": [transfer("mid", "fail")],
}
FAULTS = [
    error(500, headers=AT_ONCE),
    error(429, headers=AT_ONCE),
    say("Half", cut=True),
    say("Half", breaks=True),
]


def script(model):
    faulted = set()

    def reply(request):
        message = request.last_user
        if message.startswith("fault "):
            faulted.symmetric_difference_update([message])  # the retry takes it out again
            return FAULTS[int(message.split()[1]) % len(FAULTS)] if message in faulted else DONE
        replies = REPLIES.get(message, [])
        return replies[request.turn] if request.turn < len(replies) else DONE

    model.on(None, reply)


def assert_done(run):
    assert (run["status"], run["result"]) == ("completed", DONE.text), run


def cancel(swarm, run):
    swarm.http.post(f"/runs/{run['trace_id']}/cancel").raise_for_status()
    assert swarm.wait(run["trace_id"])["status"] == "cancelled"


def connect(swarm):
    """With buffers so small that the daemon feels it when we do not read."""
    raw = socket.socket()
    raw.settimeout(60)
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
    raw.connect(("127.0.0.1", urlparse(swarm.url).port))
    return raw


def streamed_request(swarm, chance, message):
    path, body = chance.choice(["/invoke", "/agents/mid/invoke"]), f'{{"message": "{message}"}}'
    return (
        f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {swarm.token}\r\n"
        f"Accept: text/event-stream\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


def handoffs(swarm, chance):
    events = list(swarm.stream(chance.choice(["hand off", "fan out"])))
    assert_done(events[-1]["run"])
    assert {name for name, _ in texts(events)} == {"lead", "mid", "scribe"}
    swarm.http.get(f"/traces/{events[-1]['trace_id']}").raise_for_status()


def threads(swarm, chance):
    thread = f"thread-{chance.getrandbits(64)}"
    for message in ("hello", "think", "hand off"):
        assert_done(swarm.invoke(message, thread_id=thread))
    assert len(swarm.http.get("/runs", params={"thread_id": thread}).json()["runs"]) == 3


def tools(swarm, chance):
    events = list(swarm.stream("use tools", agent="scribe"))
    assert_done(events[-1]["run"])
    assert sorted(e["failed"] for e in events if e["type"] == "TOOL_CALL_RESULT") == [False] * 3 + [True]


def approvals(swarm, chance):
    run = swarm.invoke("ask")
    assert run["status"] == "waiting", run
    if chance.random() < 0.25:
        return cancel(swarm, run)
    answer = {"approve": chance.random() < 0.7}
    swarm.http.post(f"/questions/{run['questions'][0]['id']}", json=answer).raise_for_status()
    assert_done(list(events_of(swarm, run["trace_id"]))[-1]["run"])


def cancels(swarm, chance):
    run = swarm.invoke(chance.choice(["stall in a model", "stall in a tool"]), detach=True)
    time.sleep(chance.uniform(0, 0.1))
    cancel(swarm, run)


def deadlines(swarm, chance):
    run = swarm.invoke("stall in a tool", timeout_s=1)
    assert run["status"] == "failed", run


def slow_readers(swarm, chance):
    with connect(swarm) as raw:
        raw.sendall(streamed_request(swarm, chance, "talk"))
        for _ in range(5):
            time.sleep(0.1)
            raw.recv(1000)
        if chance.random() < 0.5:
            with raw.makefile("rb") as rest:
                assert rest.read().endswith(b"\r\n0\r\n\r\n")


def dropped_connections(swarm, chance):
    """Within the request or the reply, with a close or a reset."""
    request = streamed_request(swarm, chance, "hand on")
    with connect(swarm) as raw:
        raw.sendall(request[: chance.choice([None, chance.randrange(len(request))])])
        time.sleep(chance.uniform(0, 0.05))
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", chance.randrange(2), 0))


def provider_errors(swarm, chance):
    assert_done(swarm.invoke(f"fault {chance.getrandbits(64)}", agent=chance.choice(["lead", "mid"])))
    message, name = chance.choice([("fail", "lead"), ("fail for good", "unlucky")])
    assert swarm.invoke(message, agent=name)["status"] == "failed"
    assert_done(swarm.invoke("fail below"))


def lookups(swarm, chance):
    for path in ("/agents", "/metrics", "/runs?all=true&limit=5"):
        swarm.http.get(path).raise_for_status()
    assert swarm.http.get("/runs", headers={"Authorization": "Bearer wrong"}).status_code == 401


WEIGHTS = {
    handoffs: 4,
    threads: 2,
    tools: 2,
    approvals: 3,
    cancels: 3,
    deadlines: 0.3,
    slow_readers: 0.7,
    dropped_connections: 3,
    provider_errors: 2,
    lookups: 1,
}
