"""An agent near its memory cap: new work is refused, and what was accepted finishes."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.model_server import Gate, call, calls, say
from tests.support.swarm import agent, wait_for
from tests.support.swarm_state import set_memory_cap, used_memory
from tests.support.tool_calls import shell

MB = 1_000_000
SHELL = {"type": "shell"}


def capped(name, mebibytes, **keys):
    return agent(name, runtime={"resources": {"memory": f"{mebibytes}Mi"}}, context_window=20 * MB, **keys)


def status(swarm):
    return swarm.json("status")["agents"][0]


def post(swarm, message, **fields):
    return swarm.http.post("/invoke", json={"message": message, "detach": True, **fields})


def test_large_messages_are_refused_and_the_accepted_ones_finish(any_swarm, model):
    swarm, gate = any_swarm, Gate()
    model.on("dev", lambda request: say(gate, "read"))
    swarm.up({"dev": capped("dev", 128)})
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: post(swarm, f"{n} words " * (10 * MB // 8)), range(8)))
    refused = [reply for reply in replies if reply.status_code != 202]
    assert 0 < len(refused) < len(replies)
    for reply in refused:
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert reply.json()["error"]["code"] == "out_of_memory" and "128 MiB" in reply.text
    assert "out of memory" in swarm.ctl("status").stdout
    assert "out of memory" in swarm.up().stderr and "out of memory" in swarm.logs()
    gate.open()
    for reply in replies:
        assert reply in refused or swarm.wait(reply.json()["trace_id"])["result"] == "read"
    wait_for(lambda: post(swarm, "words " * MB).status_code == 202, what="memory to be given back")
    assert status(swarm)["restarts"] == 0


def test_a_body_that_could_never_fit_is_too_large(swarm):
    swarm.up({"dev": capped("dev", 32)})
    long, dense = json.dumps({"message": "x" * 20 * MB}), '{"context": [' + "{}," * 300_000 + "{}]}"
    too_long_when_idle = json.dumps({"message": "x" * 7 * MB})
    for body in long, dense, too_long_when_idle:
        refusal = swarm.http.post("/invoke", content=body)
        assert refusal.status_code == 413 and "the cap is 32 MiB" in refusal.text
    unannounced = swarm.http.post("/invoke", content=(bytes(MB) for _ in range(30)))
    assert unannounced.status_code in (413, 503) and "32 MiB" in unannounced.text
    assert swarm.invoke()["status"] == "completed"


def test_with_no_room_the_oldest_tree_goes_on_and_the_rest_wait(swarm, model):
    gates = {name: Gate() for name in ["first", "second", "third"]}
    last = Gate()

    def answer(request):
        if request.last_user == "help":
            return say("helped")
        if request.turn == 0:
            return calls(
                call("transfer_to_agent", agent="aide", message="go"), chunks=[gates[request.last_user]]
            )
        return say(last, "done")

    model.on("dev", answer)
    model.script("aide", [calls(call("transfer_to_agent", agent="dev", message="help")), say("passed on")])
    swarm.up(
        {"dev": capped("dev", 512, collaborators=["aide"]), "aide": agent("aide", collaborators=["dev"])}
    )
    first, second, third = (swarm.invoke(name, detach=True)["trace_id"] for name in gates)
    for gate in gates.values():
        gate.wait_reached()
    set_memory_cap(swarm, "dev", used_memory(swarm, "dev") * 13 // 10)
    assert post(swarm, "fourth").status_code == 503
    for gate in gates.values():
        gate.open()

    last.wait_reached()
    for waiter in second, third:
        (wait,) = wait_for(lambda waiter=waiter: swarm.run(waiter).get("waiting_for"))
        assert wait["reason"] == "memory"
    assert "2 runs waiting for memory" in swarm.ctl("status").stdout
    assert len(model.requests("aide")) == 2 and model.requests("aide")[1].results[0].text.endswith("helped")
    swarm.http.post(f"/runs/{second}/cancel")
    last.open()
    assert [swarm.wait(run)["status"] for run in (first, second, third)] == [
        "completed",
        "cancelled",
        "completed",
    ]


def test_runs_that_outgrow_the_cap_together_all_finish(docker_swarm, model):
    swarm, gate = docker_swarm, Gate()

    def answer(request):
        model.forget_requests()
        thought = call("think", thought=f"{request.last_user} {request.turn} " + "words " * 40_000)
        return calls(thought, chunks=[gate]) if request.turn < 5 else say("done")

    model.on("dev", answer)
    swarm.up({"dev": capped("dev", 48, toolsets=[{"type": "think"}])})
    runs = [swarm.invoke(f"run {n}", detach=True)["trace_id"] for n in range(24)]
    gate.open()
    assert {swarm.wait(run, seconds=120)["status"] for run in runs} == {"completed"}
    assert status(swarm)["restarts"] == 0


def test_floods_of_output_keep_their_ends_within_the_cap(docker_swarm, model):
    swarm = docker_swarm
    flood = call("shell", cmd="echo start; yes a line of text | head -c 50000000; echo end", timeout=120)
    model.script("dev", [calls(flood), say("done")])
    swarm.up({"dev": capped("dev", 64, toolsets=[SHELL])})
    runs = [swarm.invoke(detach=True, yolo=True)["trace_id"] for _ in range(5)]
    assert {swarm.wait(run, seconds=120)["status"] for run in runs} == {"completed"}
    results = [request.results[0].text for request in model.requests("dev") if request.turn]
    assert len(results) == 5 and all(
        text.startswith("start\n") and text.endswith("end\n") for text in results
    )
    assert status(swarm)["restarts"] == 0


def test_an_agent_that_was_killed_for_memory_says_so(docker_swarm, model):
    swarm = docker_swarm
    swarm.up({"dev": capped("dev", 64, toolsets=[SHELL])})
    assert "signal 9" in shell(swarm, model, "exec tail /dev/zero")
    assert status(swarm)["out_of_memory"] is None, "only a tool was killed"
    model.sequence("dev", [say(*["x" * 100_000] * 1000), say("smaller")])
    assert swarm.wait(swarm.invoke(detach=True)["trace_id"], seconds=60)["result"] == "smaller"
    for said in swarm.ctl("status").stdout, swarm.up().stderr:
        assert "dev ran out of memory and was killed" in said


def test_a_large_body_is_parsed_like_a_small_one(swarm, model):
    swarm.up({"dev": agent("dev", context_window=MB)})
    words = "naïve words\n" * 30_000
    for depth, expected in (900, 200), (2000, 400), (100_000, 400):
        body = f'{{"message": {json.dumps(words)}, "context": {{"a": {"[" * depth}{"]" * depth}}}}}'
        assert swarm.http.post("/invoke", content=body).status_code == expected
    assert model.requests("dev")[0].last_user.startswith(words)
    broken = swarm.http.post("/invoke", content=json.dumps({"message": words})[:-1])
    assert broken.status_code == 400 and "invalid JSON at line 1" in broken.text


def test_with_no_room_at_all_one_tree_still_runs(swarm, model):
    """As when a tool's server holds the memory: no run's end will make room."""

    def answer(request):
        if request.turn or request.last_user == "help":
            return say("done")
        return calls(call("transfer_to_agent", agent="aide", message="go"))

    model.on("dev", answer)
    model.on(
        "aide",
        lambda request: (
            say("passed on")
            if request.turn
            else calls(call("transfer_to_agent", agent="dev", message="help"))
        ),
    )
    swarm.up(
        {"dev": capped("dev", 512, collaborators=["aide"]), "aide": agent("aide", collaborators=["dev"])}
    )
    set_memory_cap(swarm, "dev", used_memory(swarm, "dev") // 2)
    for _ in range(3):
        reply = post(swarm, "start", detach=False)
        assert reply.status_code == 200 and reply.json()["result"] == "done"


def test_a_long_spec_and_a_long_handoff_are_read_near_the_cap(swarm, model):
    handoff = call("transfer_to_agent", agent="dev", message="words " * 50_000)
    model.script("aide", [calls(handoff), say("passed on")])
    model.script("dev", [say("read")])
    dev = capped("dev", 512, instruction="ballast " * 250_000)
    swarm.up({"dev": dev, "aide": agent("aide", collaborators=["dev"], context_window=MB)})
    set_memory_cap(swarm, "dev", MB)
    set_memory_cap(swarm, "dev", used_memory(swarm, "dev") * 14 // 10)
    assert post(swarm, "words " * 50_000).status_code in (413, 503)
    assert swarm.invoke(agent="aide")["result"] == "passed on"
    assert model.requests("aide")[1].results[0].text.endswith("read")


def test_cancelled_calls_leave_no_memory_held(swarm, model):
    gate = Gate()
    queued = [call("shell", cmd=f"echo {n}") for n in range(400)]
    model.script("dev", [calls(call("transfer_to_agent", agent="aide", message="go"), *queued)])
    model.on("aide", lambda request: say(gate, "late"))
    swarm.up({"dev": capped("dev", 64, collaborators=["aide"], toolsets=[SHELL]), "aide": agent("aide")})
    run = swarm.invoke(detach=True, yolo=True)["trace_id"]
    gate.wait_reached()
    wait_for(lambda: post(swarm, "words " * 2000).status_code == 503, what="the calls to be counted")
    swarm.http.post(f"/runs/{run}/cancel")
    swarm.wait(run)
    wait_for(lambda: not swarm.http.get("/status").json()["memory"]["short"], what="the hold to end")
