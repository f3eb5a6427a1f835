"""The adapters at a front door that runs alone, where even the first agent is in another process."""

import json

import pytest

from tests.e2e.test_front_alone import front, lone  # noqa: F401
from tests.support.model_server import say
from tests.support.teams import shell


@pytest.fixture
def http(front, model):  # noqa: F811
    model.script("lead", [shell("echo hi"), say("done")])
    return front.http


def rpc(http, path, method, params):
    reply = http.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return reply.raise_for_status().json()["result"]


def test_an_a2a_client_approves_a_call(http):
    def send(text, **ids):
        message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}], **ids}
        return rpc(http, "/a2a", "SendMessage", {"message": message})["task"]

    waiting = send("go")
    assert waiting["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert send("yes", taskId=waiting["id"])["artifacts"][0]["parts"] == [{"text": "done"}]


def test_an_ag_ui_client_resumes_after_an_interrupt(http):
    def last_event(**fields):
        messages = [{"id": "1", "role": "user", "content": "go"}]
        reply = http.post("/ag-ui", json={"threadId": "t", "runId": "r", "messages": messages, **fields})
        lines = [line for line in reply.raise_for_status().text.splitlines() if line.startswith("data:")]
        return json.loads(lines[-1][5:])

    (interrupt,) = last_event()["outcome"]["interrupts"]
    answer = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    assert last_event(resume=[answer])["result"] == "done"


def test_an_mcp_client_has_each_agent_as_a_tool(http, model):
    model.on("aide", lambda _: say("from aide"))
    assert [tool["name"] for tool in rpc(http, "/mcp", "tools/list", {})["tools"]] == ["lead", "aide"]
    called = rpc(http, "/mcp", "tools/call", {"name": "aide", "arguments": {"message": "hi"}})
    assert called["content"] == [{"type": "text", "text": "from aide"}]
