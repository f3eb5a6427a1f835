"""What a model is told of an MCP server's result."""

import json

import pytest

from tests.support.peers import Caller, scripted, with_peers

ROOMS = {"rooms": [{"id": 1}, {"id": 2}]}


@pytest.fixture
def told(swarm, model):
    swarm.up(with_peers(scripted("server", "reply")))
    use = Caller(swarm, model)

    def reply(*texts, **fields):
        content = [{"type": "text", "text": text} for text in texts]
        return use("reply", result=json.dumps({"content": content, **fields}))

    return reply


def test_structured_content_follows_a_summary(told):
    expected = 'Found 2 rooms.\n{"rooms":[{"id":1},{"id":2}]}'
    assert told("Found 2 rooms.", structuredContent=ROOMS) == expected
    assert told("Found 2 rooms.", structuredContent=ROOMS, isError=True) == f"Error: {expected}"


def test_structured_content_is_not_said_twice(told):
    for texts, structured in [
        ([json.dumps(ROOMS, indent=2)], ROOMS),
        ([f"Here they are:\n```json\n{json.dumps(ROOMS)}\n```"], ROOMS),
        (["plain words"], {"result": "plain words"}),
        (["42"], {"result": 42}),
        (['{"id": 1}', '{"id": 2}'], {"result": ROOMS["rooms"]}),
        (["a file's text"], {"content": "a file's text"}),
    ]:
        assert told(*texts, structuredContent=structured) == "\n".join(texts)


def test_an_error_goes_on_after_a_nul(told):
    assert told("before\0after", isError=True) == "Error: before after"


def test_json_that_python_wrote_is_delivered(told):
    odd = {"id": 2**64 - 1, "mean": float("nan"), "a\0": float("-inf")}
    assert (
        told("cut \ud83d", structuredContent=odd)
        == 'cut \ufffd\n{"id":"18446744073709551615","mean":"NaN","a\ufffd":"-Infinity"}'
    )
