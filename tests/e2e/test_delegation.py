"""Handing work to other agents, under each of its names."""

import re
import threading
import time

from tests.support.events import events_of, flatten, texts
from tests.support.model_server import Gate, call, calls, error, say
from tests.support.swarm import agent, wait_for
from tests.support.teams import fan_out, kill, transfer

NEWSROOM = {
    "lead": agent("lead", collaborators=["researcher", "writer"]),
    "researcher": agent("researcher"),
    "writer": agent("writer", sub_agents=["editor"]),
    "editor": agent("editor"),
}


def test_a_tree_streams_as_one(any_swarm, model):
    both_asked = Gate()
    model.script("lead", [fan_out("researcher", "writer"), say("All done")])
    model.script("researcher", [say("Fa", both_asked, "cts")])
    task = call("transfer_task", agent="editor", task="Tidy it", expected_output="A clean draft")
    model.script("writer", [calls(task), say("Article")])
    model.on("editor", lambda request: (both_asked.wait_reached(), both_asked.open(), say("Tidied"))[-1])
    any_swarm.up(NEWSROOM)

    events = list(any_swarm.stream("code word: plum"))
    said = [("editor", "Tidied"), ("lead", "All done"), ("researcher", "Facts"), ("writer", "Article")]
    assert sorted(texts(events)) == said
    steps = [(e["agent"], e["stepName"]) for e in events if e["type"] == "STEP_FINISHED"]
    assert sorted(steps) == [("lead", "researcher"), ("lead", "writer"), ("writer", "editor")]
    top = events[-1]["run"]
    assert top["usage"]["input_tokens"] == 10 * 6
    assert sorted(texts(list(events_of(any_swarm, top["trace_id"])))) == said

    offered = {name: model.requests(name)[0].tools for name in ("lead", "writer", "editor")}
    assert offered == {
        "lead": ["transfer_to_agent", "transfer_to_agents_parallel"],
        "writer": ["transfer_task"],
        "editor": [],
    }
    assert (
        model.requests("lead")[-1].results[0].text
        == "[researcher] completed: Facts\n\n[writer] completed: Article"
    )
    assert model.requests("editor")[0].last_user == "Tidy it\n\nExpected output: A clean draft"
    assert not any("plum" in str(model.requests(name)[0].body) for name in ("researcher", "writer", "editor"))

    lead, researcher, writer, editor = flatten(any_swarm.http.get(f"/traces/{top['trace_id']}").json())
    parents = [run["parent_trace_id"] for run in (researcher, writer, editor)]
    assert parents == [lead["trace_id"], lead["trace_id"], writer["trace_id"]]
    assert writer["usage"]["input_tokens"] == 30
    own = any_swarm.run(editor["trace_id"])  # the front door finds it
    assert (own["result"], own["caller"], own["root_trace_id"]) == ("Tidied", "peer:writer", top["trace_id"])
    assert any_swarm.invoke(agent="editor")["caller"] == "user:admin"


def test_children_start_with_no_history(swarm, model):
    def lead(request):
        twice = [
            call("transfer_to_agent", agent="worker", message=word) for word in request.last_user.split()
        ]
        return say("done") if request.turn else calls(*twice)

    model.on("lead", lead)
    swarm.up({"lead": agent("lead", collaborators=["worker"]), "worker": agent("worker")})
    thread = swarm.invoke("plum pear")["thread_id"]
    swarm.invoke("hello", thread_id=thread)
    heard = sorted([message.text for message in request.messages] for request in model.requests("worker"))
    assert heard == [["hello"], ["pear"], ["plum"]]


def test_a_failed_child_is_a_tool_error(swarm, model):
    model.script("lead", [fan_out("researcher", "writer"), transfer("researcher"), say("Coped")])
    model.sequence("researcher", [say("Two words", cut=True), error(400, "bad day")])
    swarm.up(NEWSROOM)
    events = list(swarm.stream())
    assert sorted(texts(events)) == [("lead", "Coped"), ("writer", "ok")]
    parallel, single = (request.results[0].text for request in model.requests("lead")[1:])
    assert re.fullmatch(r"\[researcher\] failed: .*bad day.*\[writer\] completed: ok", parallel, re.S)
    assert "researcher" in single and "bad day" in single and "Two words" not in parallel
    assert [e["failed"] for e in events if e["type"] == "TOOL_CALL_RESULT"] == [False, True]
    assert swarm.invoke(thread_id=events[0]["threadId"])["status"] == "completed"


def test_a_busy_child_is_waited_for_unless_it_waits_for_us(swarm, model):
    gate = Gate()
    twice = [call("transfer_to_agent", agent="clerk", message=part) for part in "ab"]
    model.script("lead", [calls(*twice), say("done")])
    model.script("clerk", [transfer("lead", chunks=(gate,)), say("filed")])
    agents = {"lead": agent("lead", collaborators=["clerk"]), "clerk": agent("clerk", collaborators=["lead"])}
    swarm.up(agents, limits={"max_concurrent_runs": 1, "reconnect_timeout": "1ms"})
    run = swarm.invoke(detach=True)
    gate.wait_reached()
    time.sleep(0.3)  # far past the reconnect_timeout
    gate.open()
    assert swarm.wait(run["trace_id"])["result"] == "done"
    assert [result.text for result in model.requests("lead")[-1].results] == ["filed", "filed"]
    assert "lead is at its limit of 1 concurrent runs" in model.requests("clerk")[-1].results[0].text


def test_a_stream_of_many_speakers_resumes_from_a_short_id(swarm, model):
    gate, count = Gate(), 40
    model.script("lead", [fan_out(*["writer"] * count), say("done")])
    model.on("writer", lambda request: say("On ", gate, request.last_user))
    swarm.up(NEWSROOM)
    seen = []
    for event in swarm.stream():
        seen.append(event)
        if sum(e.get("delta") == "On " for e in seen) == 32:
            break
    wait_for(lambda: len(model.requests("writer")) == count)
    rest = events_of(swarm, seen[0]["trace_id"], seen[-1]["_id"])
    threading.Timer(0.3, gate.open).start()
    events = seen + list(rest)
    assert sorted(texts(events)) == sorted(
        [("lead", "done"), *(("writer", f"On part {i}") for i in range(count))]
    )
    assert max(event["_id"].count("~") for event in events) in (32, 33)


def test_ping_pong_is_bounded(swarm, model):
    model.script("writer", [transfer("editor")])
    model.script("editor", [transfer("writer")])
    agents = {
        "writer": agent("writer", collaborators=["editor"]),
        "editor": agent("editor", collaborators=["writer"]),
    }
    swarm.up(agents, limits={"max_repeats": 3})
    run = swarm.invoke()
    assert (run["status"], run["error"]["code"]) == ("failed", "max_repeats")
    refusals = [result.text for request in model.requests("writer") for result in request.results]
    assert "writer -> editor -> writer -> editor" in refusals[0] and "max_depth" in refusals[0]
    assert len(model.requests("writer")) + len(model.requests("editor")) == 3 + 9 + 27


def test_a_conversation_moves_and_stays(swarm, model):
    def desk(name):
        def reply(request):
            route = request.last_user.split()[1:]
            following = route[route.index(name) + 1 :] if name in route else []
            arrived = request.turn and f"to {name}," in request.results[0].text
            if name == "front" and arrived or not following:
                return say(f"{name} here")
            return calls(call("handoff", agent=following[0]))

        return reply

    for name in ("front", "billing", "legal"):
        model.on(name, desk(name))
    swarm.up(
        {
            "front": agent("front", handoffs=["billing"]),
            "billing": agent("billing", handoffs=["legal"]),
            "legal": agent("legal", handoffs=["front"]),
        }
    )

    def talk(message):
        return swarm.invoke(message, thread_id="k")["result"]

    def heard(name):
        return [message.text for message in model.requests(name)[-1].messages if message.role == "user"]

    assert talk("plum") == "front here"
    assert talk("via front billing") == "billing here"
    assert heard("billing") == ["plum", "via front billing"]
    asked_front = len(model.requests("front"))
    swarm.ctl("restart")
    assert talk("again") == "billing here"
    assert heard("billing") == ["plum", "via front billing", "again"]
    assert len(model.requests("front")) == asked_front
    assert swarm.invoke("other thread")["result"] == "front here"
    assert talk("via billing legal front") == "front here"
    assert talk("last") == "front here"
    assert heard("front") == ["plum", "via front billing", "again", "via billing legal front", "last"]
    assert "billing here" in str(model.requests("front")[-1].body)
    asked_legal = len(model.requests("legal"))
    assert talk("via front billing") == "billing here"  # though billing last passed it on to legal
    assert talk("still") == "billing here"
    assert len(model.requests("legal")) == asked_legal
    assert not model.rejected


def test_background_agents(swarm, model):
    gates = {"slow": Gate(), "doomed": Gate(), "stray": Gate()}

    def lead(request):
        verb, _, subject = request.last_user.partition(" ")
        arguments = (
            {"agent": "worker", "task": subject} if verb == "run" else {"task_id": subject} if subject else {}
        )
        tool = "list_background_agents" if verb == "list" else f"{verb}_background_agent"
        return say(request.results[0].text) if request.turn else calls(call(tool, **arguments))

    model.on("lead", lead)
    model.on("worker", lambda request: say("So far ", gates[request.last_user], "so good"))
    lead_agent = agent("lead", sub_agents=["worker"], toolsets=[{"type": "background_agents"}])
    swarm.up({"lead": lead_agent, "worker": agent("worker")})

    def talk(message, thread="k"):
        return swarm.invoke(message, thread_id=thread)["result"]

    runs = {task: swarm.invoke(f"run {task}", thread_id="k") for task in gates}
    ids = {task: run["result"].split()[-1] for task, run in runs.items()}
    assert wait_for(lambda: "output so far:\nSo far " in talk(f"view {ids['slow']}"))
    assert talk("list").count("status: running") == 3
    assert "no background agent" in talk(f"view {ids['slow']}", thread="other")

    kill(swarm, "lead")
    assert talk(f"stop {ids['doomed']}") == "Stopped worker."
    assert swarm.wait(ids["doomed"])["status"] == "cancelled"
    assert swarm.http.post(f"/runs/{runs['stray']['trace_id']}/cancel").json()["status"] == "completed"
    assert swarm.wait(ids["stray"])["status"] == "cancelled"
    gates["slow"].open()
    assert wait_for(lambda: "result:\nSo far so good" in talk(f"view {ids['slow']}"))
    swarm.ctl("restart")
    assert re.findall(r"status: (\w+)", talk("list")) == ["completed", "stopped", "stopped"]
    assert len(model.requests("worker")) == 3
    assert swarm.run(runs["slow"]["trace_id"])["usage"]["input_tokens"] == 30
