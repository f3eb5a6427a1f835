"""Runs outlast a provider that throttles or fails, and say what they wait for."""

import json

from tests.support.engine import free_port
from tests.support.model_server import Gate, ModelServer, Throttle, call, calls, error, raw, say
from tests.support.protocols import custom, side_by_side
from tests.support.swarm import agent, wait_for

NOW = {"Retry-After": "0"}
FAILING = "openai/m, which is failing with HTTP 529"


def start(swarm, count, **fields):
    return [swarm.invoke(detach=True, **fields)["trace_id"] for _ in range(count)]


def results(swarm, trace_ids):
    return [swarm.wait(trace_id, seconds=60)["result"] for trace_id in trace_ids]


def waits(swarm):
    return {(wait["message"], wait["runs"]) for wait in swarm.http.get("/status").json()["waiting_for"]}


def test_runs_queue_behind_an_outage_and_say_so(swarm, model):
    swarm.up({"lead": agent("lead", collaborators=["aide"]), "aide": agent("m")})
    model.script("lead", [calls(call("transfer_to_agent", agent="aide", message="go")), say("done")])
    model.script("m", [error(529, "Overloaded")])
    early = start(swarm, 10, agent="aide")
    wait_for(lambda: "wait until it answers again" in swarm.logs("-a", "aide"))
    before = len(model.requests("m"))
    late = start(swarm, 40, agent="aide")
    with swarm.spawn("invoke", "-m", "go") as terminal:
        wait_for(lambda: f"aide has 51 runs waiting for {FAILING}" in swarm.ctl("status").stdout)
        [top] = swarm.http.get("/runs").json()["runs"]
        [wait] = wait_for(lambda: swarm.run(top["trace_id"]).get("waiting_for"))
        assert (wait["agent"], wait["reason"], wait["message"]) == ("aide", "provider", FAILING)
        assert len(model.requests("m")) - before < 10, "only probes go out"

        model.script("m", [say("back")])
        assert results(swarm, early + late) == ["back"] * 50
        shown = terminal.communicate(timeout=30)
    assert terminal.returncode == 0 and f"waiting for {FAILING}" in shown[1]
    assert "waiting for" not in swarm.ctl("status").stdout


def test_a_burst_finds_the_rate_that_passes(swarm, model):
    swarm.up({"root": agent("m")})
    model.on("m", Throttle(20))
    trace_ids = []
    side_by_side(lambda _: trace_ids.extend(start(swarm, 10)), range(10))
    assert results(swarm, trace_ids) == ["ok"] * 100
    assert len(model.requests()) < 1.5 * 100


def test_a_request_that_always_fails_holds_up_no_other(swarm, model):
    swarm.up({"root": agent("m")})
    model.on("m", lambda request: error(500, headers=NOW) if request.last_user == "bad" else "ok")
    bad = start(swarm, 4, message="bad")
    wait_for(lambda: "wait until it answers again" in swarm.logs())
    assert [swarm.invoke()["result"] for _ in range(3)] == ["ok"] * 3
    assert {swarm.run(trace_id)["status"] for trace_id in bad} == {"running"}

    for trace_id in bad:
        swarm.http.post(f"/runs/{trace_id}/cancel")
    assert {swarm.wait(trace_id)["status"] for trace_id in bad} == {"cancelled"}
    assert not waits(swarm)


def test_the_wait_ends_with_its_limit_or_the_runs_deadline(swarm, model):
    swarm.up(
        {
            "brief": agent("m", limits={"model_retry_timeout": "2s"}),
            "hurried": agent("m", limits={"timeout": "2s"}),
            "counted": agent("few", fallback={"retries": 2}),
        }
    )
    model.on(None, lambda _: error(529, "Overloaded", headers=NOW))
    queued, [hurried] = start(swarm, 20, agent="brief"), start(swarm, 1, agent="hurried")

    assert swarm.invoke(agent="counted")["error"]["code"] == "model_unavailable"
    assert len(model.requests("few")) == 3
    for trace_id in queued:
        fault = swarm.wait(trace_id)["error"]
        assert fault["code"] == "model_unavailable" and "model_retry_timeout" in fault["remedy"]
        assert fault["message"].startswith("openai/m: no reply after 2s of retries: HTTP 529")
    fault = swarm.wait(hurried)["error"]
    assert fault["code"] == "timeout" and fault["message"].endswith(f"hurried was waiting for {FAILING}")

    model.script("m", [say("back")])
    events = list(swarm.stream(agent="brief"))
    assert events[-1]["run"]["result"] == "back" and not custom(events, "waiting")


def test_fallbacks_are_tried_before_the_wait_and_during_it(swarm, model):
    swarm.up({"root": agent("m", fallback={"models": ["openai/spare", "openai/keyless"]})})
    model.script("m", [error(529, headers=NOW)])
    model.sequence("spare", [error(429), error(429), say("from the spare")])
    model.script("keyless", [error(401)])
    events = list(swarm.stream())
    asked = [request.model for request in model.requests()]
    assert asked[:5] == ["m", "m", "m", "spare", "keyless"] and asked.count("keyless") == 1
    assert events[-1]["run"]["result"] == "from the spare"
    first, last = custom(events, "waiting")
    assert first["message"] == f"{FAILING}, or openai/spare, which is limiting requests"
    assert "message" not in last


def test_runs_that_queue_for_a_model_move_on_to_its_fallback(swarm, model):
    swarm.up({"root": agent("m", fallback={"models": ["openai/spare"], "cooldown": "1ms"})})
    busy = Gate()
    model.script("m", [error(529, headers={"Retry-After": "8"})])
    model.script("spare", [say("from the spare", busy)])
    early = start(swarm, 3)
    wait_for(lambda: "wait until it answers again" in swarm.logs())
    late = start(swarm, 20)
    wait_for(lambda: len(model.requests("spare")) >= 20)
    assert len(model.requests("m")) == 3

    model.script("m", [say("back")])
    for trace_id in early:
        swarm.http.post(f"/runs/{trace_id}/cancel")
    busy.open()
    assert results(swarm, late) == ["from the spare"] * 20


def test_broken_replies_are_repeated_only_within_the_budget(swarm, model):
    swarm.up({"root": agent("m", limits={"max_tokens": 1000})})
    model.script("m", [say("word " * 1500, cut=True)])
    assert swarm.invoke()["error"]["code"] == "max_tokens"
    assert len(model.requests()) == 1


def test_an_error_before_any_output_costs_nothing(swarm, model):
    swarm.up({"root": agent("m")})
    model.sequence("m", [raw({"error": {"type": "overloaded_error"}}), say("ok", usage=(10, 5))])
    assert swarm.invoke()["usage"]["input_tokens"] == 10


def test_a_spent_quota_fails_at_once_with_its_remedy(swarm, model):
    swarm.up({"root": agent("m")})
    spent = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
    model.script("m", [raw(json.dumps({"error": spent}).encode(), status=429)])
    fault = swarm.invoke()["error"]
    assert fault["code"] == "model_error" and "spending limit is used up" in fault["remedy"]
    assert len(model.requests()) == 1


def test_a_local_server_is_waited_for_only_if_it_has_been_there(any_swarm):
    swarm = any_swarm
    port = free_port()
    local = {"provider": "ollama", "model": "m", "base_url": f"http://127.0.0.1:{port}/v1"}
    swarm.up({"root": agent("m") | {"model": "local"}}, models={"local": local})
    events = list(swarm.stream())
    fault = events[-1]["run"]["error"]
    assert fault["code"] == "unreachable" and "is running" in fault["remedy"] and not custom(events, "retry")

    with ModelServer(port=port):
        assert swarm.invoke()["result"] == "ok"
    trace_ids = start(swarm, 1)
    wait_for(lambda: waits(swarm) == {("ollama/m, which cannot be reached", 1)})
    with ModelServer(port=port):
        assert results(swarm, trace_ids) == ["ok"]


def test_a_name_that_never_resolved_fails_at_once(swarm):
    host = f"{'x' * 64}.invalid"  # too long a label, so that no name server is asked
    typo = {"provider": "openai", "model": "m", "base_url": f"http://{host}/v1"}
    root = agent("m", limits={"model_retry_timeout": "5s"}) | {"model": "typo"}
    swarm.up({"root": root}, models={"typo": typo})
    events = list(swarm.stream())
    fault = events[-1]["run"]["error"]
    assert fault["code"] == "unreachable" and host in fault["message"] and not custom(events, "retry")


def test_keep_alives_do_not_hide_a_silent_model(swarm, model):
    kinds = {"comments": b": PROCESSING\n\n", "blank": b"\n", "pings": {"type": "ping"}}
    keys = {"limits": {"model_idle_timeout": "500ms"}, "fallback": {"retries": -1}}
    swarm.up({"root": agent("m", **keys)})
    model.on("m", lambda request: raw(*[kinds[request.last_user], 0.05] * 2000))

    def check(kind):
        assert swarm.invoke(kind)["error"]["code"] == "idle_timeout"

    side_by_side(check, kinds)


def test_the_rate_limit_is_paced_and_outlasts_a_restart(swarm, model):
    swarm.up({"root": agent("m", governance={"rate_limit": "2_requests_per_minute"})})
    assert swarm.invoke()["result"] == "ok"
    swarm.ctl("restart")
    trace_ids = start(swarm, 2)
    wait_for(lambda: waits(swarm) == {("the agent's rate_limit", 2)})
    assert len(model.requests()) == 1

    swarm.up({"root": agent("m")})
    assert results(swarm, trace_ids) == ["ok"] * 2


def test_a_search_waits_for_its_embeddings(swarm, model):
    (swarm.dir / "notes.md").write_text("The kettle is blue.")
    strategy = {"type": "chunked-embeddings", "embedding_model": "openai/e", "vector_dimensions": 1536}
    strategy["threshold"] = 0.01
    rag = {"find": {"docs": ["notes.md"], "strategies": [strategy]}}
    model.script("m", [calls(call("find", query="kettle")), say("done")])
    for stage in ("the index", "the query"):
        model.embedder.faults = [429] * 100
        swarm.up({"root": agent("m", rag=["find"])}, rag=rag)
        trace_ids = start(swarm, 1)
        wait_for(lambda: waits(swarm) == {("openai/e, which is limiting requests", 1)}, what=stage)
        model.embedder.faults = []
        assert results(swarm, trace_ids) == ["done"] and not waits(swarm)
        assert "blue" in model.requests("m")[-1].results[0].text


def test_a_run_soon_goes_on_without_what_it_does_not_need(swarm, model):
    (swarm.dir / "notes.md").write_text("The kettle is blue.")
    vectors = {"type": "chunked-embeddings", "embedding_model": "openai/e", "vector_dimensions": 1536}
    rag = {"find": {"docs": ["notes.md"], "strategies": [vectors, {"type": "bm25"}]}}
    keys = {"limits": {"model_retry_timeout": "15s"}}
    thinking = {"thinking": {"model": "thinker", "min_input_length": 1}}
    model.script("m", [calls(call("find", query="kettle")), say("done")])
    model.script("thinker", [error(529)])
    model.embedder.faults = [503] * 100
    swarm.up(
        {"root": agent("m", rag=["find"], **keys), "wise": agent("w", execution=thinking, **keys)}, rag=rag
    )

    def search():
        assert swarm.wait(*start(swarm, 1), seconds=10)["result"] == "done"
        found = model.requests("m")[-1].results[0].text
        assert "blue" in found
        return found

    (thought,) = start(swarm, 1, agent="wise")
    assert "its index is waiting for openai/e" in search()
    assert swarm.wait(thought, seconds=5)["result"] == "ok" and model.requests("thinker")
    model.embedder.faults = []
    wait_for(lambda: "failed" not in search())
    model.embedder.faults = [503] * 100
    assert "no reply after 500ms of retries" in search()


def test_a_long_run_of_failures_adds_few_records(swarm, model):
    spares = [f"openai/spare{number}" for number in range(9)]
    swarm.up({"root": agent("m", fallback={"models": spares, "retries": 3})})
    model.on(None, lambda _: error(503, headers=NOW))
    events = list(swarm.stream())
    assert len(model.requests()) == 40
    assert [retry["attempt"] for retry in custom(events, "retry")] == [1, 2, 3, 4, 5, 6, 7, 8, 16, 32]


def test_a_side_call_says_what_it_waits_for(swarm, model):
    swarm.up({"root": agent("m", execution={"thinking": {"enabled": True, "min_input_length": 1}})})
    model.sequence("m", [error(529, headers={"Retry-After": "1.5"}), say("a thought"), say("done")])
    events = list(swarm.stream())
    assert events[-1]["run"]["result"] == "done" and len(model.requests()) == 3
    assert [wait.get("message") for wait in custom(events, "waiting")] == [FAILING, None]


def test_a_side_call_uses_the_fallback_of_the_agents_model(swarm, model):
    thinking = {"thinking": {"enabled": True, "min_input_length": 1}}
    swarm.up({"root": agent("m", execution=thinking, fallback={"models": ["openai/spare"]})})
    model.script("m", [error(429)])
    model.sequence("spare", [say("a thought"), say("done")])
    assert results(swarm, start(swarm, 1)) == ["done"]
    assert [request.model for request in model.requests()] == ["m", "spare", "spare"]


def test_a_key_that_is_changed_during_a_wait_is_used(swarm, model):
    swarm.up({"root": agent("m")})
    model.on("m", lambda request: "ok" if "second-key" in request.headers["authorization"] else error(529))
    trace_ids = start(swarm, 1)
    wait_for(model.requests)
    swarm.env["OPENAI_API_KEY"] = "sk-second-key-0123456789"
    swarm.up()
    assert results(swarm, trace_ids) == ["ok"]
