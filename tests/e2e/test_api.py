"""One agent over HTTP: invoking, threads, listing, streams and refusals."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlparse

import httpx

from tests.support.events import events_of, texts
from tests.support.model_server import Gate, call, calls, error, say
from tests.support.swarm import KEY, agent, wait_for

THINKER = {"toolsets": [{"type": "think"}]}


def test_invoking(swarm, model):
    model.on("solo", lambda request: say("You said: ", request.last_user, usage=(12, 3)))
    swarm.up({"solo": agent("solo")})

    run = swarm.invoke("héllo", parent_trace_id="outside")
    assert (run["status"], run["result"], run["agent"]) == ("completed", "You said: héllo", "solo")
    assert (run["error"], run["questions"], run["caller"]) == (None, [], "user:admin")
    assert (run["parent_trace_id"], run["root_trace_id"]) == ("outside", run["trace_id"])
    assert run["usage"] == {"input_tokens": 12, "output_tokens": 3, "cached_tokens": 0, "cost_usd": None}
    assert swarm.run(run["trace_id"]) == run
    assert swarm.invoke("sum", context={"n": 1})["result"] == 'You said: sum\n\nContext:\n{"n":1}'

    detached = swarm.http.post("/invoke", json={"message": "later", "detach": True})
    assert detached.status_code == 202
    assert swarm.wait(detached.json()["trace_id"])["result"] == "You said: later"

    def keyed(message):
        return swarm.http.post("/invoke", json={"message": message}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as pool:
        assert len({reply.json()["trace_id"] for reply in pool.map(keyed, ["once"] * 8)}) == 1
    assert [request.last_user for request in model.requests("solo")].count("once") == 1
    assert keyed("other").status_code == 409

    first = swarm.http.get("/runs", params={"limit": 3}).json()
    rest = swarm.http.get("/runs", params={"limit": 3, "before": first["next"]}).json()
    assert [run["message"][:3] for run in first["runs"] + rest["runs"]] == ["onc", "lat", "sum", "hél"]
    assert rest["next"] is None
    assert swarm.http.get("/runs", params={"status": "failed"}).json()["runs"] == []


def test_refusals(swarm, model):
    gate = Gate()
    model.script("solo", [say(gate, "done")])
    swarm.up({"solo": agent("solo")}, limits={"max_concurrent_runs": 1})

    def refusal(response):
        return response.status_code, response.json()["error"]["message"]

    stranger = httpx.Client(base_url=swarm.url, trust_env=False)
    assert stranger.get("/health").json() == {"status": "ok", "agent": "solo"}
    for path in ("/runs", "/agents", "/status", "/nowhere"):
        assert stranger.get(path).status_code == 401
        assert stranger.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    for body, cause in [
        (b'{"message": ', "invalid JSON"),
        (b"[]", "JSON object"),
        (b"", "message"),
        (b'{"message": "  "}', "message"),
        (b'{"message": 3}', "message"),
        (b'{"message": "a", "thread_id": 3}', "thread_id"),
        (b'{"message": "a", "yolo": "no"}', "yolo"),
        (b'{"message": "a", "timeout_s": -1}', "timeout_s"),
        (b'{"message": "a", "context": ' + b"[" * 1500 + b"]" * 1500 + b"}", "nested"),
    ]:
        status, message = refusal(swarm.http.post("/invoke", content=body))
        assert status == 400 and cause in message
    assert swarm.http.get("/invoke").status_code == 405
    assert swarm.http.get("/runs", params={"limit": "x"}).status_code == 400
    for path in ("/runs/nope", f"/runs/{'a' * 32}", f"/traces/{'a' * 32}", "/agents/nobody/status"):
        assert swarm.http.get(path).status_code == 404

    with socket.create_connection(("127.0.0.1", urlparse(swarm.url).port)) as raw:
        head = f"POST /invoke HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {swarm.token}\r\n"
        raw.sendall(f"{head}Content-Length: {33 << 20}\r\n\r\n".encode())
        reply = raw.makefile("rb").read()
    assert b" 413 " in reply and b"32 MiB" in reply

    running = swarm.invoke(detach=True)
    busy = swarm.http.post("/invoke", json={"message": "one more"})
    assert (busy.status_code, busy.headers["Retry-After"]) == (429, "1")
    gate.open()
    assert swarm.wait(running["trace_id"])["status"] == "completed"


def test_threads_remember_and_never_interleave(swarm, model):
    def reply(request):
        if request.last_user == "refused":
            return error(400, "no")
        return say("saw ", request.last_user) if request.turn else calls(call("think", thought="hm"))

    model.on("solo", reply)
    swarm.up({"solo": agent("solo", **THINKER)})

    def last_history():
        return [message.role for message in model.requests("solo")[-1].messages]

    one_turn = ["user", "assistant", "tool", "assistant"]
    thread = swarm.invoke("first")["thread_id"]
    assert swarm.invoke("refused", thread_id=thread)["status"] == "failed"
    swarm.invoke("second", thread_id=thread)
    assert last_history() == (one_turn * 2)[:-1]
    assert "refused" not in str(model.requests("solo")[-1].body)
    swarm.invoke("apart")
    assert last_history() == one_turn[:-1]

    with ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda n: swarm.invoke(f"m{n}", thread_id="k"), range(6)))
    assert [run["result"] for run in runs] == [f"saw m{n}" for n in range(6)]
    swarm.ctl("restart")
    swarm.invoke("after", thread_id="k")
    assert last_history() == (one_turn * 7)[:-1]
    assert len(swarm.http.get("/runs", params={"thread_id": thread}).json()["runs"]) == 3
    assert not model.rejected


def test_a_waiting_thread_holds_up_no_other(swarm, model):
    gate = Gate()
    model.on("solo", lambda request: say(gate, "slow") if request.last_user == "slow" else say("quick"))
    swarm.up({"solo": agent("solo")})
    slow = swarm.invoke("slow", thread_id="k", detach=True)
    gate.wait_reached()
    queued = swarm.invoke("never sent", thread_id="k", detach=True)
    assert swarm.invoke("elsewhere")["result"] == "quick"
    assert swarm.http.post(f"/runs/{queued['trace_id']}/cancel").json()["status"] == "cancelled"
    gate.open()
    swarm.wait(slow["trace_id"])
    swarm.invoke("next", thread_id="k")
    assert [message.text for message in model.requests("solo")[-1].messages] == ["slow", "slow", "next"]


def test_a_stream_resumes_after_any_event(swarm, model):
    gate = Gate()
    model.script("solo", [calls(call("think", thought="x"), text="Let me see. "), say("One ", gate, "two €")])
    swarm.up({"solo": agent("solo", **THINKER)})
    whole = [("solo", "Let me see. "), ("solo", "One two €")]

    seen = []
    for event in swarm.stream():
        seen.append(event)
        if event.get("delta") == "One ":
            break  # a dropped connection, in the middle of a message
    trace_id = seen[0]["trace_id"]
    assert swarm.run(trace_id)["status"] == "running"
    threading.Timer(0.1, gate.open).start()
    live = seen + list(events_of(swarm, trace_id, seen[-1]["_id"]))
    assert texts(live) == whole
    assert (live[0]["type"], live[-1]["type"], live[-1]["result"]) == (
        "RUN_STARTED",
        "RUN_FINISHED",
        "One two €",
    )

    assert len({event["_id"] for event in live}) == len(live)
    for cut in range(1, len(live) + 1):
        assert texts(live[:cut] + list(events_of(swarm, trace_id, live[cut - 1]["_id"]))) == whole
    assert swarm.http.get(f"/runs/{trace_id}/events", headers={"Last-Event-ID": "9999.0"}).status_code == 400


def test_a_listener_that_reads_nothing_stalls_no_run(swarm, model):
    model.script("inner", [say(*["x" * 20_000] * 400)])
    swarm.up({"solo": agent("solo"), "inner": agent("inner")})
    body, accept = {"message": "go"}, {"Accept": "text/event-stream"}
    with swarm.http.stream("POST", "/agents/inner/invoke", json=body, headers=accept) as stalled:
        done = wait_for(lambda: swarm.http.get("/agents/inner/runs?status=completed").json()["runs"], 60)
        assert len(done[0]["result"]) == 8_000_000
        assert b"RUN_FINISHED" in stalled.read()


def test_a_key_is_redacted_even_when_split(swarm, model):
    model.script("solo", [say("It is ", KEY[:2], 0.05, KEY[2:9], 0.05, KEY[9:], ", sk")])
    swarm.up({"solo": agent("solo")})
    events = list(swarm.stream(f"is it {KEY}?"))
    assert texts(events) == [("solo", "It is [REDACTED], sk")]
    assert KEY[3:9] not in str(events) + swarm.http.get("/runs").text + swarm.logs()
