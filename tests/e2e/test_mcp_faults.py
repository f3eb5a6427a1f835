"""The mcp toolset against servers that misbehave."""

import json
import re
import time
import uuid
from pathlib import Path

from tests.support.model_server import Gate, call, calls, error, say
from tests.support.peers import SYSTEM_PYTHON, Caller, scripted, with_peers
from tests.support.peers.scripted_http import ScriptedHttp
from tests.support.processes import wakeups
from tests.support.swarm import agent, wait_for

TOKEN = "mcp-token-0123456789abcdef"
UNKNOWN = "may or may not have run"


def remote(name, url, token=TOKEN, **keys):
    return {
        "type": "mcp",
        "name": name,
        "remote": {"url": url, "headers": {"Authorization": f"Bearer {token}"}, **keys},
    }


def test_only_a_refused_call_is_sent_again(swarm, model):
    with ScriptedHttp(TOKEN) as server:
        swarm.up({"root": agent("root", toolsets=[remote("mail", f"{server.url}/mcp")])})
        use = Caller(swarm, model)
        assert use("mail_send") == "send is done"

        server.sessions.clear()
        assert use("mail_send") == "send is done"
        assert (server.ran, server.refused) == (["send", "send"], ["tools/call"])
        assert server.seen.count("initialize") == 2

        server.forgets_at_once = True
        assert "404" in use("mail_send")
        assert server.refused == ["tools/call"] * 3
        server.forgets_at_once = False

        server.ran.clear()
        assert use("mail_detour") == "detour is done"
        assert UNKNOWN in use("mail_drop")
        assert UNKNOWN in use("mail_break_stream")
        assert use("mail_send") == "send is done"
        assert server.ran == ["detour", "drop", "break_stream", "send"]

        sessions = len(server.sessions)
        swarm.ctl("down")
        assert len(server.sessions) == sessions - 1


def test_a_token_goes_to_its_own_server_only(swarm, model):
    with ScriptedHttp(TOKEN) as other, ScriptedHttp(TOKEN, f"{other.url}/mcp/") as server:
        toolsets = [
            remote("moved", f"{server.url}/away"),
            remote("pointed", f"{server.url}/sse", transport_type="sse"),
            remote("locked", f"{server.url}/mcp/", token="a-token-that-is-wrong"),
        ]
        swarm.up({"root": agent("root", toolsets=toolsets)})
        moved, pointed, locked = map(str, Caller(swarm, model).missing())
        assert "307" in moved and "another server" in pointed and "401" in locked
        assert other.seen == []


def test_names_pages_and_results(swarm, model):
    long_names = ["x" * 79 + "a", "x" * 79 + "b"]
    odd_names = ["db.rows/get", "db_rows_get", *long_names]
    swarm.up(
        with_peers(
            {"type": "filesystem"},
            {"type": "mcp", "ref": "wiki"},
            {"type": "mcp", "ref": "tickets"},
            {"type": "mcp", "ref": "db"},
            scripted("paged", "--paged", "--dies-of-probe", "one", "two", "three"),
            scripted("looping", "--same-cursor", "huge", "fail", "structured"),
        ),
        mcps={
            "wiki": scripted("wiki", "search", "read_file", "purge"),
            "tickets": scripted("tickets", "search", "purge"),
            "db": scripted("db", *odd_names, "db.rows/drop"),
        },
        permissions={"deny": ["mcp:wiki:purge", "db.rows/drop"]},
    )
    use = Caller(swarm, model)
    offered = use.offered()
    (looping,) = use.missing()
    assert "its list of tools repeats a page" in str(looping)
    assert len(offered) == len(set(offered))

    (swarm.dir / "a.txt").write_text("from the disk")
    assert use("read_file", path="a.txt") == "from the disk"
    for name in ["wiki_search", "tickets_search", "wiki_read_file", "tickets_purge"]:
        assert use(name) == name.replace("_", " ran ", 1)
    assert "denied" in use("wiki_purge").lower()

    odd = {name: use(name) for name in offered if re.search("rows_get|xxx", name)}
    assert sorted(odd.values()) == sorted(f"db ran {name}" for name in odd_names)
    assert "denied" in use("db_rows_drop").lower()

    assert [use(name) for name in ("one", "two", "three")] == [
        "paged ran one",
        "paged ran two",
        "paged ran three",
    ]
    assert "its list of tools repeats a page" in swarm.logs()
    assert "no such row" in use("fail")
    assert use("structured") == '{"rows":2}'

    model.on("root", lambda request: error(413) if len(request.data) > 200_000 else use._reply(request))
    thread = swarm.invoke('[["one", {}]]', yolo=True)["thread_id"]
    assert swarm.invoke('[["huge", {}]]', yolo=True, thread_id=thread)["status"] == "completed"
    earlier, cut = (result.text for message in model.requests()[-1].messages for result in message.results)
    assert earlier == "paged ran one"
    assert cut.startswith("0123456789") and len(cut) <= 100 * 1024
    assert "of its 5000000 bytes are missing" in cut

    swarm.ctl("restart")
    swarm.connect()
    assert use.offered() == offered
    assert {name: use(name) for name in odd} == odd
    assert not model.rejected


def test_a_run_names_every_server_that_it_went_without(swarm, model):
    first = scripted("first", "--needs-file", "query", name="first")
    swarm.up(with_peers(first, scripted("second", "--needs-no-file", "crash", name="second")))
    use, gate = Caller(swarm, model), Gate()

    def held(request):
        gate.reached.set()
        gate.opened.wait(60)
        return calls(call("second_crash")) if request.turn < 2 else say("Done.")

    model.on("root", held)
    trace_id = swarm.invoke(yolo=True, detach=True)["trace_id"]
    gate.wait_reached()
    (swarm.dir / "mended").touch()
    wait_for(lambda: not use.missing(), seconds=50, what="the mended server")
    gate.open()
    assert [missing["toolset"] for missing in swarm.wait(trace_id)["missing_tools"]] == ["first", "second"]


def test_a_bad_server_is_tried_again_and_spares_the_rest(swarm, model):
    done = swarm.up(
        with_peers(
            {"type": "think"},
            scripted("bad", "--needs-file", "query", name="bad"),
            scripted("good", "search", "crash", name="good"),
        )
    )
    use = Caller(swarm, model)
    for report in (str(use.missing()), swarm.logs(), swarm.ctl("status").stdout, done.stderr):
        assert "MCP server bad: exited with status 1: the database is locked" in report
    assert "exited with status 1" in str(swarm.invoke("[]")["missing_tools"])
    assert use("good_search") == "good ran search"
    assert "think" in use.offered()

    result = use("good_crash")
    assert UNKNOWN in result and "status 3" in result
    assert use("good_search") == "good ran search"
    assert (swarm.dir / "crashes.txt").read_text() == "ran\n"

    wait_for(lambda: swarm.logs().count("the database is locked (next try") >= 2, what="a second try")
    (swarm.dir / "mended").touch()
    wait_for(lambda: not use.missing(), seconds=70, what="the mended server")
    assert use("bad_query") == "bad ran query"
    assert not swarm.invoke("[]").get("missing_tools")
    # A try is two starts: the second leaves out the probe, which some servers die of.
    tries = [float(line) for line in (swarm.dir / "starts.txt").read_text().split()][::2]
    pauses = [later - earlier for earlier, later in zip(tries, tries[1:], strict=False)]
    assert len(pauses) >= 2 and all(pause >= 2**number for number, pause in enumerate(pauses))


def processes_with(word):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path] if word.encode() in path.read_bytes() else []
        except OSError:
            pass  # it has just ended
    return found


def test_idle_servers_wake_nobody(swarm, model):
    with ScriptedHttp(TOKEN, streams=True) as server:
        swarm.up(with_peers(scripted("local", "ping"), remote("mail", f"{server.url}/mcp/")))
        use = Caller(swarm, model)

        # The stream of changes ends because the server has restarted; the agent finds its way back unasked.
        wait_for(lambda: server.listeners)
        server.sessions.clear()
        server.listeners[0].set()
        wait_for(lambda: len(server.listeners) == 2)
        assert (use("mail_send"), use("ping"), server.refused) == ("send is done", "local ran ping", [])

        pid = swarm.pid("root")
        swarm.http.close()

        def slept_through_a_while():
            before = wakeups(pid)
            time.sleep(2)
            return wakeups(pid) == before

        wait_for(slept_through_a_while, what="the daemon to fall silent")


def test_a_stubborn_server_is_ended(swarm, model):
    def start(*faults):
        mark = uuid.uuid4().hex
        server = f"{SYSTEM_PYTHON} /servers/scripted_mcp.py {mark} ping --stubborn {' '.join(faults)}"
        swarm.up(with_peers({"type": "mcp", "command": "sh", "args": ["-c", f"{server}; echo over"]}))
        assert Caller(swarm, model)("ping") == f"{mark} ran ping"
        assert processes_with(mark)
        return mark

    replaced = start("--ignores-probe")
    traces = [swarm.dir / "input-closed", swarm.dir / "signalled"]

    def is_warned_twice_then_ended():
        last = start()
        wait_for(lambda: not processes_with(replaced), what="the replaced server to go")
        for trace in traces:
            trace.unlink(missing_ok=True)
        swarm.ctl("down")
        assert not processes_with(last)
        return all(trace.exists() for trace in traces)

    # On a busy machine, the server may get no turn to note a warning before the next comes.
    assert any(is_warned_twice_then_ended() for _ in range(4))


def test_the_time_limit_spares_a_call_that_makes_progress_or_waits_for_a_person(swarm, model):
    swarm.up(with_peers(scripted("slow", "hang", "work", "confirm"), limits={"tool_timeout": "2s"}))
    use = Caller(swarm, model)
    assert "tool_timeout of 2s" in use("hang")
    wait_for(lambda: "slow was told to cancel" in swarm.logs())

    def outlasts_the_limit_with_a_question():
        trace_id = use.start("confirm")
        for question in swarm.wait(trace_id, "waiting", "completed")["questions"]:
            time.sleep(2.5)
            use.settle(question, answer="Yes")
        return "accept" in use.result(trace_id)

    # A busy machine may hold the server itself up for longer than the limit, so each is tried again.
    wait_for(lambda: use("work", steps=13) == "slow ran work", 60)
    wait_for(outlasts_the_limit_with_a_question, 60)


def test_answers_are_fitted_to_the_form(swarm, model):
    swarm.up(with_peers(scripted("asker", "confirm")))
    use = Caller(swarm, model)

    def outcome(fields, *answers):
        trace_id, question = use.start("confirm", **fields), None
        for answer in answers:
            question = use.question(trace_id, after=question)
            use.settle(question, answer=answer)
        return json.loads(use.result(trace_id))

    assert outcome({}, "Yes") == {"action": "accept", "content": {}}
    assert outcome({}, "perhaps", "no") == {"action": "decline"}
    assert outcome({"age": {"type": "integer"}}, "old", "42")["content"] == {"age": 42}
    assert outcome({"code": {"type": "string"}}, "42")["content"] == {"code": "42"}
    assert outcome({"age": {"type": "integer"}}, "a", "b", "c") == {"action": "cancel"}
