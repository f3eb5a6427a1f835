"""A run survives a crash: each row of the table in docs/durability.md, and a disk that fills."""

import contextlib
import os
import re
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.events import custom, events_of, texts
from tests.support.journal import check_blobs, cuts_of_journal, journal_of, records_of
from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import agent, wait_for
from tests.support.teams import kill, shell, shell_agent, transfer, wait_until_back

PAIR = {"lead": agent("lead", collaborators=["worker"]), "worker": shell_agent("worker")}


def lines(path):
    return path.read_text().split() if path.exists() else []


@contextlib.contextmanager
def strace(pid, log, *options):
    command = ["strace", "-f", "-s", "400", "-o", log, *options, "-p", str(pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        assert "attached" in tracer.stderr.readline()
        try:
            yield tracer
        finally:
            tracer.terminate()


def test_each_step_in_flight_is_taken_up_rightly(any_swarm, model):
    swarm, gate = any_swarm, Gate()
    sent, hung = swarm.dir / "sent", swarm.dir / "hung"
    model.script("lead", [transfer("worker"), say("lead done")])
    steps = [shell("echo one >> sent"), shell("echo two >> hung; sleep 300"), say("Half ", gate, "way")]
    model.script("worker", steps)
    swarm.up(PAIR)
    keyed = {"json": {"message": "go", "detach": True}, "headers": {"Idempotency-Key": "k"}}
    trace_id = swarm.http.post("/invoke", **keyed).json()["trace_id"]

    wait_for(lambda: lines(hung))
    kill(swarm, "lead")  # a handoff: it re-attaches
    kill(swarm, "worker")  # a tool with side effects: it is not run again
    gate.wait_reached()
    assert "outcome is unknown" in model.requests("worker")[-1].results[0].text

    seen = []
    for event in events_of(swarm, trace_id):
        seen.append(event)
        if event.get("delta") == "Half ":
            break
    kill(swarm, "worker")  # a model call: it is sent again
    wait_for(lambda: len(model.requests("worker")) == 4)
    gate.open()
    seen += events_of(swarm, trace_id, seen[-1]["_id"])

    assert texts(seen) == [("worker", "Half way"), ("lead", "lead done")]
    assert len(custom(seen, "discard")) == 1
    assert (lines(sent), lines(hung)) == (["one"], ["two"])
    assert [len(model.requests(name)) for name in PAIR] == [2, 4]
    assert len(swarm.http.get("/agents/worker/runs").json()["runs"]) == 1
    swarm.ctl("restart")
    assert swarm.http.post("/invoke", **keyed).json()["trace_id"] == trace_id
    assert swarm.http.post("/invoke", **{**keyed, "json": {"message": "other"}}).status_code == 409


def test_a_question_still_waits_and_a_result_waits_for_its_parent(swarm, model):
    gate = Gate()
    model.script("lead", [transfer("worker"), say("lead done")])
    signed = shell("echo one >> sent", reasoning="hm", signature="c2ln")
    model.script("worker", [signed, say(gate, "worker done")])
    agents = {**PAIR, "worker": {**shell_agent("worker", asks=True), "model": "anthropic/worker"}}
    swarm.up(agents)
    run = swarm.invoke()
    (question,) = run["questions"]
    for _ in range(6):  # waiting is never held against a run
        kill(swarm, "worker")
    swarm.ctl("down")
    agents["worker"]["instruction"] = "A new prompt."
    swarm.up(agents)
    assert swarm.run(run["trace_id"])["questions"] == [question]

    swarm.http.post(f"/questions/{question['id']}", json={"approve": True}).raise_for_status()
    gate.wait_reached()
    assert "You are worker." in model.requests("worker")[-1].system
    lead = swarm.pid("lead")
    os.kill(lead, signal.SIGSTOP)
    gate.open()
    wait_for(lambda: "run completed" in swarm.logs("-a", "worker"))
    os.kill(lead, signal.SIGKILL)
    assert swarm.wait(run["trace_id"])["result"] == "lead done"
    assert model.requests("lead")[-1].results[0].text == "worker done"
    assert lines(swarm.dir / "sent") == ["one"] and len(model.requests("worker")) == 2 and not model.rejected


def test_a_child_that_stays_down_is_one_tool_error(docker_swarm, model):
    swarm, gate = docker_swarm, Gate()
    model.script("lead", [transfer("worker"), say("coped")])
    model.script("worker", [say("Two words", gate)])
    swarm.up({**PAIR, "worker": agent("worker")}, limits={"reconnect_timeout": "1s"})
    events = []
    for event in swarm.stream():
        events.append(event)
        if event.get("delta") == "Two words":
            subprocess.run(["docker", "kill", f"{swarm.name}-worker"], check=True, capture_output=True)
    assert texts(events) == [("lead", "coped")]
    (result,) = model.requests("lead")[-1].results
    assert "worker" in result.text and "reconnect_timeout" in result.text and "Two words" not in result.text
    tree = swarm.http.get(f"/traces/{events[0]['trace_id']}").json()
    assert tree["children"][0]["error"]["code"] == "unreachable"
    assert "reconnect_timeout" in tree["children"][0]["gap"]["message"] and "gap" not in tree


def test_a_run_survives_running_out_of_memory(docker_swarm, model):
    swarm = docker_swarm
    model.sequence("solo", [say(*["x" * 100_000] * 1000), say("smaller")])
    swarm.up({"solo": {"runtime": {"provider": "openai", "model": "solo", "resources": {"memory": "24Mi"}}}})
    run = swarm.invoke(detach=True)
    assert swarm.wait(run["trace_id"], seconds=60)["result"] == "smaller"
    assert swarm.json("status")["agents"][0]["restarts"] == 1


def test_a_run_that_keeps_crashing_its_daemon_is_failed(swarm, model):
    def crash(request):
        os.kill(swarm.pid("solo"), signal.SIGKILL)
        return say("never heard")

    model.on("solo", lambda request: crash(request) if request.last_user == "poison" else say("fine"))
    swarm.up({"solo": agent("solo")})
    keyed = {"json": {"message": "poison", "detach": True}, "headers": {"Idempotency-Key": "k"}}
    run = swarm.wait(swarm.http.post("/invoke", **keyed).json()["trace_id"], seconds=60)
    assert run["error"]["code"] == "crash_loop"
    assert len(model.requests("solo")) == 5
    assert swarm.invoke("hello", thread_id=run["thread_id"])["result"] == "fine"


def test_a_stop_is_clean_while_requests_arrive(swarm, model):
    swarm.up({"solo": agent("solo")})
    pid, address = swarm.pid("solo"), httpx.URL(swarm.url)

    def ask_until_dropped():
        with socket.create_connection((address.host, address.port)) as client, contextlib.suppress(OSError):
            client.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5000)
            while client.recv(65536):
                busy.set()

    busy = threading.Event()
    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(ask_until_dropped)
        assert busy.wait(15)
        os.kill(pid, signal.SIGTERM)
    wait_until_back(swarm, "solo", pid)
    assert "the daemon exited with status 0" in swarm.logs()


def test_a_run_resumes_from_each_of_its_records(swarm, model):
    both = calls(call("think", thought="hm"), call("shell", cmd="echo one >> sent"))
    model.script("lead", [both, transfer("worker"), say("lead done")])
    toolsets = [{"type": "think"}, {"type": "shell"}]
    swarm.up({"lead": agent("lead", collaborators=["worker"], toolsets=toolsets), "worker": agent("worker")})
    trace_id = swarm.invoke()["trace_id"]

    def finish():
        run = swarm.wait(trace_id, "waiting", "completed", "failed")
        for question in run["questions"]:
            swarm.http.post(f"/questions/{question['id']}", json={"approve": True}).raise_for_status()
        return swarm.wait(trace_id)

    finish()
    for kept in cuts_of_journal(swarm, "lead"):
        (swarm.dir / "sent").write_text("")
        before = {name: len(model.requests(name)) for name in ("lead", "worker")}
        swarm.up()
        assert finish()["result"] == "lead done", kept
        assert texts(list(events_of(swarm, trace_id))) == [("worker", "ok"), ("lead", "lead done")], kept
        assert len(lines(swarm.dir / "sent")) == ("call_started" not in kept), kept
        assert len(model.requests("lead")) - before["lead"] == 3 - kept.count("reply"), kept
        assert len(model.requests("worker")) - before["worker"] == ("child_started" not in kept), kept
    assert {"question", "answer", "call_started", "child_started", "relay", "child_ended"} <= set(kept)
    assert not model.rejected


@pytest.mark.parametrize("victim", PAIR)
def test_a_daemon_killed_at_each_sync_in_turn(swarm, model, victim):
    model.script("lead", [transfer("worker"), say("lead done")])
    model.script("worker", [shell("echo one >> sent"), say("worker done")])
    swarm.up(PAIR)
    for nth in range(1, 30):
        (swarm.dir / "sent").write_text("")
        pid, asked = swarm.pid(victim), len(model.requests("worker"))
        keyed = {"json": {"message": "go"}, "headers": {"Idempotency-Key": str(nth)}}
        with strace(
            pid, swarm.dir / "log", "-e", "fdatasync", "-e", f"inject=fdatasync:signal=KILL:when={nth}"
        ):
            try:
                run = swarm.http.post("/invoke", **keyed).json()
            except httpx.TransportError:
                run = swarm.http.post("/invoke", **keyed).json()
        assert run["result"] == "lead done"
        assert model.requests("lead")[-1].results[0].text == "worker done"
        outcome = model.requests("worker")[-1].results[0].text
        assert lines(swarm.dir / "sent") == ([] if "outcome is unknown" in outcome else ["one"])
        assert len(swarm.http.get("/agents/worker/runs").json()["runs"]) == nth
        assert len(model.requests("worker")) - asked <= 3
        if "killed by SIGKILL" not in (swarm.dir / "log").read_text():
            break
        wait_until_back(swarm, victim, pid)
    assert 2 < nth < 29 and not model.rejected


def test_the_journal_is_synced_before_a_side_effect_a_handoff_and_a_reply(swarm, model):
    model.script("lead", [shell("echo marker >> sent"), transfer("worker", "over to you"), say("last word")])
    swarm.up({"lead": shell_agent("lead", collaborators=["worker"]), "worker": agent("worker")})
    log = swarm.dir / "log"
    watched = "pwrite64,fdatasync,sendto,sendmsg,write,writev"
    with strace(swarm.pid("lead"), log, "-e", watched, "-s", "9000", "-y"):
        swarm.invoke()
    trace = log.read_text().splitlines()

    def first(pattern, start=0):
        return next(n for n in range(start, len(trace)) if re.search(pattern, trace[n]))

    for record, effect in [
        ("call_started", r"(send|write)\w*\(\d+<socket.*echo marker(?!.*messages)(?<!stream)"),
        ("child_started", r"POST /invoke"),
        (r'"ended', r"status.{1,8}completed.*last word.*root_trace_id"),
    ]:
        written = first(rf"pwrite64\(.*journal\.db-wal.*{record}")
        synced = first(r"fdatasync(\(.*\)| resumed>\)) += 0", written)
        assert synced < first(rf"^(?!.*pwrite64).*{effect}"), record


def test_a_full_disk_holds_runs_up_until_there_is_room(swarm, model):
    gate = Gate()
    model.script("solo", [calls(call("shell", cmd="echo one >> sent"), chunks=(gate,)), say("done")])
    swarm.up({"solo": shell_agent("solo")})
    run, pid = swarm.invoke(detach=True), swarm.pid("solo")
    gate.wait_reached()
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    gate.open()

    wait_for(lambda: swarm.http.get("/health").status_code == 503)
    refused = swarm.http.post("/invoke", json={"message": "more"})
    assert refused.status_code == 507 and "journal cannot be written" in refused.json()["error"]["message"]
    assert "journal cannot be written" in swarm.logs()
    assert not swarm.json("status", status=None)["agents"][0]["healthy"]
    time.sleep(1)
    assert lines(swarm.dir / "sent") == [] and len(model.requests("solo")) == 1

    resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert swarm.wait(run["trace_id"])["result"] == "done"
    assert lines(swarm.dir / "sent") == ["one"] and swarm.pid("solo") == pid


@pytest.mark.parametrize(
    "fault", ["pwrite64:error=ENOSPC:when=1", "pwrite64:error=EIO:when=9", "fdatasync:error=EIO:when=1"]
)
def test_a_tools_result_is_saved_whole_though_its_write_fails_once(swarm, model, fault):
    output = "".join(f"{n}\n" for n in range(1, 3001))
    script = "echo one >> sent; until [ -e go ]; do sleep 0.02; done; seq 3000"
    model.script("solo", [shell(script), say("done")])
    swarm.up({"solo": shell_agent("solo")})
    run, pid = swarm.invoke(detach=True), swarm.pid("solo")
    wait_for(lambda: lines(swarm.dir / "sent"))
    with strace(pid, swarm.dir / "log", "-e", "pwrite64,fdatasync", "-e", f"inject={fault}"):
        (swarm.dir / "go").touch()
        assert swarm.wait(run["trace_id"])["result"] == "done"

    assert "journal cannot be written" in swarm.logs() and swarm.pid("solo") == pid
    assert lines(swarm.dir / "sent") == ["one"]
    shown = model.requests("solo")[-1].results[0].text
    assert output.strip() in shown
    swarm.ctl("down")
    journal = journal_of(swarm, "solo")
    assert [record["text"] for _, record in records_of(journal) if record["type"] == "call_ended"] == [shown]
    assert check_blobs(journal) == 1


def test_a_record_that_the_journal_refuses_holds_up_no_other_run(swarm, model):
    swarm.up({"solo": agent("solo")})
    swarm.ctl("down")
    with contextlib.closing(sqlite3.connect(journal_of(swarm, "solo"))) as db:
        db.execute(
            "CREATE TRIGGER picky BEFORE INSERT ON records WHEN new.body LIKE '%poison%'"
            " BEGIN SELECT raise(ABORT, 'not this one'); END"
        )
    swarm.up()
    pid = swarm.pid("solo")
    with pytest.raises(httpx.TransportError):
        swarm.invoke("poison")
    wait_until_back(swarm, "solo", pid)
    assert swarm.invoke()["status"] == "completed" and "not this one" in swarm.logs()


def test_a_journal_in_use_or_from_a_newer_version_is_refused(swarm, model):
    swarm.up({"solo": agent("solo")})
    journal = journal_of(swarm, "solo")
    spec = next(swarm.home.rglob("spec.json"))
    command = [swarm.bin / "agentd", "--spec", spec, "--state", journal.parent, "--listen", "127.0.0.1:0"]
    second = subprocess.run(command, capture_output=True, text=True)
    assert second.returncode == 1 and "another agentd is using it" in second.stderr

    swarm.ctl("down")
    with contextlib.closing(sqlite3.connect(journal)) as db:
        db.execute("PRAGMA user_version = 99")
    content = journal.read_bytes()
    assert "format 99" in swarm.ctl("up", "--runtime", "process", "--port", "0", status=1).stderr
    assert journal.read_bytes() == content
