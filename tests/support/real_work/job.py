"""One task for the agents, and all that the model and the tools saw of it."""

from collections import Counter
from typing import NamedTuple

from .corpus import Passage

RESULT_BYTES, REASONING_BYTES, ANSWER_BYTES = (5000, 50_000), (200, 1400), (500, 1500)


class Step(NamedTuple):
    reasoning: Passage
    result: Passage


class Job:
    """The agent that gets `message` hands it down through `via`, and the last one takes the turns."""

    def __init__(self, name, corpus, turns, via):
        self.name, self.via = name, list(via)
        self.steps = [Step(corpus.take(*REASONING_BYTES), corpus.take(*RESULT_BYTES)) for _ in range(turns)]
        self.answer = corpus.take(*ANSWER_BYTES)
        self.message = self.message_at(0)
        self.asked, self.called = Counter(), Counter()  # model requests and tool calls, by step
        self.unknown = set()  # the steps whose outcome the model was told is unknown
        self.summaries = 0
        self.faults = []

    def message_at(self, level):
        return f"Do job {self.name}, level {level}."

    @property
    def result_bytes(self):
        return sum(len(step.result.text.encode()) for step in self.steps)

    def check(self, run):
        assert not self.faults, self.faults[0]
        assert (run["status"], run["result"]) == ("completed", self.answer.text), run
        assert set(self.called) | self.unknown == set(range(len(self.steps))), "a step was left out"
