"""A recording finds its replies by the whole history, of which today's agent would keep only a part."""

import pytest

from tests.e2e.test_long_threads import THINK, answers, echo, long_chat, thinks
from tests.support.swarm import agent


def thread_in_a_window(swarm):
    return [swarm.answer(f"task {number}", thread_id="t") for number in range(6)]


def summarised_chat(swarm):
    return long_chat(swarm, 9)


@pytest.mark.parametrize(
    ("work", "keys", "window", "reply"),
    [
        (thread_in_a_window, {"toolsets": THINK, "num_history_items": 12}, 10**6, thinks(3, size=9000)),
        (summarised_chat, {}, 6000, echo),
    ],
    ids=["window", "chat"],
)
def test_a_recording_of_a_long_conversation_still_plays(old, model, work, keys, window, reply):
    answers(model, "m", reply)
    models = {"m": {"provider": "openai", "model": "m", "context_window": window}}
    old.up({"m": {**agent("m", **keys), "model": "m"}}, "--record", "tape", models=models)
    recorded, asked = work(old), len(model.requests("m"))
    old.ctl("down", "--volumes")
    old.upgrade().up(None, "--trust", "--replay", "tape")
    assert work(old) == recorded and len(model.requests("m")) == asked
