"""A model that is an agent itself, as Docker Agent's `serve chat` is, streams the calls that it has run."""

import pytest

from tests.support.model_server import call, calls, raw, say
from tests.support.swarm import agent

THINK = [{"type": "think"}]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


FUNCTION = {"name": "shell", "arguments": '{"cmd": "make deploy"}'}
RAN = chunk(tool_calls=[{"index": 0, "id": "c1", "type": "function", "function": FUNCTION}])


@pytest.mark.parametrize("toolsets", [[], THINK], ids=["no tools", "other tools"])
def test_its_text_is_the_answer(swarm, model, toolsets):
    swarm.up({"root": agent("m", toolsets=toolsets)})
    model.script("m", [raw(RAN, chunk(content="Deployed."), chunk("stop"), "[DONE]")])
    assert (swarm.invoke(thread_id="t")["result"], len(model.requests())) == ("Deployed.", 1)
    assert swarm.invoke(thread_id="t")["result"] == "Deployed."
    assert not any(message.calls for message in model.requests()[-1].messages)


def test_it_is_not_asked_again_once_it_has_shown_a_call(swarm, model):
    swarm.up({"root": agent("m", fallback={"models": ["openai/spare"]})})
    for ending, cause in [
        ([{"error": {"message": "its model failed"}}, chunk("error"), "[DONE]"], "its model failed"),
        ([{"error": {"message": "prompt is too long"}}], "too long"),
        ([chunk(content="Depl")], "the stream ended"),
        ([chunk("stop"), "[DONE]"], "empty"),
    ]:
        model.forget_requests()
        model.script("m", [raw(RAN, *ending)])
        run = swarm.invoke("word " * 500)
        assert (run["status"], len(model.requests())) == ("failed", 1), cause
        assert run["error"]["code"] == "model_interrupted" and cause in run["error"]["message"]


def test_its_answer_is_not_sent_back_for_repair(swarm, model):
    swarm.up({"root": agent("m", structured_output={"name": "report", "schema": {"type": "object"}})})
    model.script("m", [raw(RAN, chunk(content="Deployed."), chunk("stop"), "[DONE]")])
    assert (swarm.invoke()["error"]["code"], len(model.requests())) == ("invalid_output", 1)


@pytest.mark.parametrize("toolsets, reason", [([], "tool_calls"), (THINK, "stop")])
def test_a_model_that_only_misnames_a_tool_is_told(swarm, model, toolsets, reason):
    swarm.up({"root": agent("m", toolsets=toolsets)})
    model.script("m", [calls(call("ponder"), text="One moment.", reason=reason), say("done")])
    assert swarm.invoke()["result"] == "done"
    assert "ponder" in model.requests()[-1].results[0].text
