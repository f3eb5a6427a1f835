"""What a prune takes of the disk, and what it leaves there."""

import contextlib
import sqlite3
import time
from pathlib import Path

import httpx
import pytest

from tests.e2e.test_durability import strace
from tests.support.engine import Engine
from tests.support.journal import check_blobs, journal_of, records_of
from tests.support.model_server import call, calls, say
from tests.support.small_disk import noise, small_disk
from tests.support.swarm import agent, wait_for
from tests.support.swarm_state import agent_dir
from tests.support.teams import transfer

MB = 1 << 20
PRUNE = ("prune", "--older-than", "0s")


def state_folder(swarm, name):
    if swarm.runtime == "process":
        return agent_dir(swarm, name) / "state"
    with Engine() as engine:
        volumes = engine.owned_by(swarm.name)["volumes"]
    return next(Path(volume["Mountpoint"]) for volume in volumes if f"-{name}-journal" in volume["Name"])


def stored(swarm, name):
    return b"".join(path.read_bytes() for path in state_folder(swarm, name).glob("journal.db*"))


def start_solo(swarm, model, **keys):
    model.on("solo", lambda _: say("ok"))
    swarm.up({"solo": agent("solo", **keys)})


def test_no_file_holds_what_was_pruned(swarm, model):
    model.script("lead", [transfer("aide", "the short plum"), say("done")])
    model.on("aide", lambda _: say(noise(50_000, 1)))
    team = {"lead": agent("lead", collaborators=["aide"]), "aide": agent("aide")}
    swarm.up(team, limits={"max_tool_result_bytes": 4000})
    swarm.invoke()
    swarm.ctl("down")
    traces = {name: [b"short plum"] for name in team}
    for name in team:
        with contextlib.closing(sqlite3.connect(journal_of(swarm, name))) as db:
            traces[name] += [data[-64:] for (data,) in db.execute("SELECT data FROM blob_data")]
    traces["lead"].append(noise(50_000, 1)[-64:].encode())  # in the saved result
    assert all(trace in stored(swarm, "lead") for trace in traces["lead"])

    swarm.up()
    swarm.invoke()  # so that the log has them too
    assert swarm.json(*PRUNE) == {"runs": 4}
    assert [trace for name in team for trace in traces[name] if trace in stored(swarm, name)] == []


def test_a_text_stays_for_as_long_as_any_run_has_it(swarm, model):
    shared = noise(600_000, 1)
    model.sequence("solo", [say("ok"), calls(call("user_prompt", message="Well?"))])
    swarm.up({"solo": agent("solo", toolsets=[{"type": "user_prompt"}])})
    swarm.invoke(shared)
    assert swarm.invoke(shared)["status"] == "waiting"
    assert swarm.json(*PRUNE) == {"runs": 1}
    swarm.ctl("down")
    assert check_blobs(journal := journal_of(swarm, "solo")) > 0
    assert [record["message"] for _, record in records_of(journal) if record["type"] == "accepted"] == [
        shared
    ]


def test_the_next_prune_finishes_one_that_was_killed(swarm, model):
    start_solo(swarm, model)
    for turn in range(4):
        swarm.invoke(noise(50_000, turn), thread_id="k")
    journal = journal_of(swarm, "solo")
    # The step that removes top runs, whose first sync is that of the thread's removal.
    kill = ["-P", f"{journal}-wal", "-e", "fdatasync", "-e", "inject=fdatasync:signal=KILL:when=1"]
    with strace(swarm.pid("solo"), swarm.dir / "log", *kill) as tracer:
        with pytest.raises(httpx.TransportError):
            swarm.http.post("/sweep", json={"step": 1, "before_ms": int(time.time() * 1000) + 1})
        tracer.wait()  # it can hang if it is told to detach from a process that is dying
    swarm.ctl("down")
    assert check_blobs(journal) == 4

    swarm.up()
    swarm.invoke("afresh", thread_id="k")
    assert [message.text for message in model.requests("solo")[-1].messages] == ["afresh"]
    assert swarm.json(*PRUNE) == {"runs": 1}
    swarm.ctl("down")
    assert (check_blobs(journal), list(records_of(journal))) == (0, [])


def fill_with_runs(swarm):
    """The last one waits for room, so its reply is not waited for."""
    for seed in range(100):
        with contextlib.suppress(httpx.TimeoutException):
            swarm.http.post("/invoke", json={"message": noise(400_000, seed)}, timeout=2)
        if swarm.http.get("/health").status_code == 503:
            return
    raise AssertionError("the disk did not fill")


def fill_the_disk_and_prune(swarm, model):
    start_solo(swarm, model)
    swarm.ctl("down")
    with small_disk(state_folder(swarm, "solo"), 20) as disk:
        swarm.up()
        fill_with_runs(swarm)
        assert swarm.json(*PRUNE)["runs"] > 10
        wait_for(lambda: swarm.http.get("/health").status_code == 200)
        assert swarm.invoke()["status"] == "completed"
        assert len(stored(swarm, "solo")) < 2 * MB
        assert disk.free_bytes() < 12 * MB, "the reserve is not back"
        swarm.ctl("down")


def test_it_works_once_runs_have_filled_the_disk(swarm, model):
    fill_the_disk_and_prune(swarm, model)


def test_a_record_larger_than_the_reserve_is_pruned_after_a_start_on_a_full_disk(swarm, model):
    model.on("solo", lambda _: say("ok"))
    swarm.up({"solo": agent("solo")}, limits={"max_request_bytes": 20 * MB})
    swarm.ctl("down")
    with small_disk(state_folder(swarm, "solo"), 60) as disk:
        swarm.up()
        swarm.invoke(noise(14 * MB, 1))
        swarm.ctl("down")
        disk.fill()
        swarm.up()
        assert swarm.json(*PRUNE) == {"runs": 1}
        assert len(stored(swarm, "solo")) < MB
        swarm.ctl("down")


def test_it_waits_while_a_backup_copies_the_file(swarm, model):
    start_solo(swarm, model)
    swarm.invoke()
    snapshot = "/snapshots/" + swarm.http.post("/snapshots").json()["id"]
    swarm.http.put(snapshot).raise_for_status()
    with swarm.spawn(*PRUNE) as prune:
        wait_for(lambda: swarm.http.get("/audit?action=prune").json()["entries"])
        swarm.invoke()
        assert prune.poll() is None and len(swarm.http.get("/runs").json()["runs"]) == 2
        swarm.http.delete(snapshot).raise_for_status()
        assert prune.stdout.read() == "removed 1 run\n"


def test_a_chat_keeps_the_runs_that_its_history_is_stored_in(swarm, model):
    messages, waits = [], []
    model.on("solo", lambda _: calls(call("user_prompt", message="Well?")) if waits else say("ok"))
    swarm.up({"solo": agent("solo", toolsets=[{"type": "user_prompt"}])})
    for turn in range(5):
        messages.append({"role": "user", "content": f"plum {turn}"})
        reply = swarm.http.post("/v1/chat/completions", json={"model": "solo", "messages": messages})
        messages.append({"role": "assistant", "content": reply.json()["choices"][0]["message"]["content"]})
    last = swarm.http.get("/runs").json()["runs"][0]
    waits.append(True)
    waiting = swarm.invoke("and now?", thread_id=last["thread_id"])
    swarm.ctl(*PRUNE)
    swarm.ctl("restart")
    waits.clear()
    swarm.ctl("answer", waiting["questions"][0]["id"], "yes")
    assert swarm.wait(waiting["trace_id"])["status"] == "completed"
    assert str(model.requests("solo")[-1].body).count("plum") == 5

    swarm.ctl(*PRUNE)
    assert swarm.http.get("/runs").json()["runs"] == []


def test_a_saved_result_larger_than_the_reserve_is_pruned_on_a_full_disk(swarm, model):
    start_solo(swarm, model)
    swarm.ctl("down")
    with contextlib.closing(sqlite3.connect(journal_of(swarm, "solo"))) as db, db:
        db.execute("INSERT INTO items VALUES ('results', ?, NULL, ?)", ["0" * 32, "plum" * 4 * MB])
        db.execute("INSERT INTO items VALUES ('results', ?, NULL, ?)", ["f" * 32, "fig" * MB])
    with small_disk(state_folder(swarm, "solo"), 40) as disk:
        swarm.up()
        disk.fill()
        swarm.ctl(*PRUNE)
        left = stored(swarm, "solo")
        assert b"plum" not in left and left.count(b"fig") > 0.99 * MB
        swarm.ctl("down")
