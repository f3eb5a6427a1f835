"""Nothing in a request to our own API is ignored in silence."""

import re

import pytest

from tests.support.model_server import say
from tests.support.swarm import agent

OF_OTHERS = ("/v1/", "/mcp", "/a2a", "/ag-ui", "/.well-known/", "/webhooks/", "/web/")


@pytest.fixture
def pair(swarm, model):
    model.on("lead", lambda _: say("ok"))
    hook = {"type": "webhook", "endpoint": "/hook"}
    lead = agent("lead", collaborators=["aide"], commands={"fix": "Fix it"}, triggers=[hook])
    swarm.up({"lead": lead, "aide": agent("aide")})
    return swarm


def complaint(response):
    assert response.status_code == 400, f"{response.request.url}: {response.status_code} {response.text}"
    return response.json()["error"]["message"]


def test_every_route_of_ours_names_unknown_query_parameters(pair):
    between_agents = ("/stores", "/standing", "/runs/{trace_id}/allowance")
    paths = pair.http.get("/openapi.json").json()["paths"]
    ours = [path for path in paths if not path.startswith(OF_OTHERS) and path not in ("/", *between_agents)]
    assert len(ours) > 30
    for path in ours:
        target = re.sub("{.*?}", "0" * 32, path.replace("/agents/{name}/{rest}", "/agents/aide/invoke"))
        for method in ["post"] if path.startswith("/agents/") else paths[path]:
            message = complaint(pair.http.request(method, f"{target}?since=2027&colour=red"))
            assert '"since", "colour"' in message


def test_a_bad_or_repeated_filter_is_refused(pair):
    for target, cause in [
        ("/runs?status=failed&status=cancelled", "more than once"),
        ("/runs?top", "needs a value"),
        ("/runs?status=done", "must be one of"),
        ("/runs?limit=0", "from 1 to 1000"),
        ("/task-runs?before=-1", "whole number"),
        ("/task-runs?after=1", '"after"'),
    ]:
        assert cause in complaint(pair.http.get(target))


def test_unknown_and_ill_typed_fields_are_refused(pair, model):
    for route, body, cause in [
        ("POST /invoke", {"message": "hi", "threadId": "t", "timeout": 5}, '"threadId", "timeout"'),
        ("POST /agents/aide/invoke", {"message": "hi", "threadId": "t"}, '"threadId"'),
        ("POST /commands/fix", {"args": ["a"]}, '"args"'),
        (f"POST /questions/{'0' * 32}-1", {"approve": True, "always": "yes"}, '"always"'),
        (f"POST /runs/{'0' * 32}/cancel", {"reason": "late"}, '"reason"'),
        ("POST /prune", {"older_than_s": 0, "dry_run": True}, '"dry_run"'),
        ("PUT /model", {"model": "openai/lead", "agent": "aide"}, '"agent"'),
    ]:
        assert cause in complaint(pair.http.request(*route.split(), json=body))
    assert not model.requests("lead") and not model.requests("aide")


def test_outside_senders_may_add_what_they_like(pair):
    (hook,) = pair.http.get("/triggers").json()["webhooks"]
    chat = {"model": "lead", "messages": [{"role": "user", "content": "hi"}], "store": False}
    for route, body in [
        (f"POST {hook['path']}", {"message": "hi", "zen": "Keep it simple"}),
        ("POST /v1/chat/completions", chat),
        ("GET /v1/models", None),
        ("GET /.well-known/agent-card.json", None),
        ("GET /", None),
    ]:
        assert pair.http.request(*route.split(), params={"api-version": "1"}, json=body).is_success, route
