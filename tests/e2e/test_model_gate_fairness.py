"""One caller's failing requests neither hold up another's nor show in its errors."""

import json
import socket
import threading

from tests.support.model_server import ModelServer, error
from tests.support.swarm import agent, wait_for

NOW = {"Retry-After": "0"}


def start(swarm, count, message):
    return [swarm.invoke(message, detach=True)["trace_id"] for _ in range(count)]


def fail_bad_requests(model):
    model.on("m", lambda request: error(500, headers=NOW) if request.last_user == "bad" else "ok")


def messages_sent(model):
    return [request.last_user for request in model.requests()]


def test_a_backlog_of_bad_requests_does_not_keep_the_gate_closed(swarm, model):
    swarm.up({"root": agent("m")})
    fail_bad_requests(model)
    start(swarm, 4, "bad")
    wait_for(lambda: "wait until it answers again" in swarm.logs())
    start(swarm, 30, "bad")
    [good] = start(swarm, 1, "good")
    before = len(model.requests())
    assert swarm.wait(good, seconds=20)["result"] == "ok"
    assert messages_sent(model).index("good") <= before + 1


def test_a_bad_request_does_not_take_all_of_the_rate_limit(swarm, model):
    swarm.up({"root": agent("m", governance={"rate_limit": "1_requests_per_hour"})})
    fail_bad_requests(model)
    start(swarm, 1, "bad")
    wait_for(model.requests)
    [good] = start(swarm, 1, "good")
    swarm.up({"root": agent("m", governance={"rate_limit": "5_rps"})})
    assert swarm.wait(good)["result"] == "ok"
    assert messages_sent(model).index("good") == 3


def test_requests_that_fail_while_others_pass_do_not_close_the_gate(swarm, model):
    swarm.up({"root": agent("m")})
    others_passed = threading.Event()
    tries = {}

    def answer(request):
        if request.last_user == "good":
            return "ok"
        tries[request.last_user] = count = tries.get(request.last_user, 0) + 1
        if count == 3:
            others_passed.wait(30)
        return error(429, headers={"Retry-After": "0" if count < 3 else "600"})

    model.on("m", answer)
    for name in "abc":
        start(swarm, 1, name)
        wait_for(lambda name=name: tries.get(name) == 3)
        assert swarm.invoke("good")["result"] == "ok"
    others_passed.set()
    wait_for(lambda: swarm.logs().count("retrying") == 9)
    assert swarm.wait(*start(swarm, 1, "good"), seconds=10)["result"] == "ok"


def test_no_run_is_told_what_the_provider_said_of_anothers_request(swarm, model):
    spare = {"models": ["openai/spare"]}
    swarm.up({"root": agent("m", limits={"model_retry_timeout": "5s"}, fallback=spare)})
    model.on(
        "m", lambda request: error(500, f"cannot parse {request.last_user}", headers={"Retry-After": "4"})
    )
    model.script("spare", [error(401)])
    start(swarm, 3, "my diagnosis")
    wait_for(lambda: "wait until it answers again" in swarm.logs())
    swarm.up({"root": agent("m", limits={"model_retry_timeout": "200ms"}, fallback=spare)})
    events = list(swarm.stream("hello"))
    assert "HTTP 500" in events[-1]["run"]["error"]["message"]
    assert "diagnosis" not in json.dumps(events)


def test_a_local_server_that_drops_its_first_request_is_asked_again(swarm):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        local = {"provider": "openai", "model": "m", "base_url": f"http://127.0.0.1:{port}/v1"}
        swarm.up({"root": agent("m") | {"model": "local"}}, models={"local": local})
        [trace_id] = start(swarm, 1, "hello")
        listener.settimeout(30)
        with listener.accept()[0] as connection:
            connection.recv(1)
    with ModelServer(port=port):
        assert swarm.wait(trace_id).get("result") == "ok"
