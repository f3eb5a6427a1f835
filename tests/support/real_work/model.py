"""The model that does the jobs. Like a real one, it knows how far a job is only from the prompt, so a step
that the daemon loses or repeats shows."""

import contextlib
import itertools
import json
import re
from collections import Counter

from tests.support.model_server import Call, ModelServer, calls, chat, error, raw, say
from tests.support.swarm import KEY

from .corpus import Corpus
from .job import REASONING_BYTES, Job
from .tools import has_effect, tool_at, tool_server

ORDER = re.compile(r"Do job (\w+), level (\d+)\.")
PROGRESS = re.compile(r'\{"job":"(job\d+)","step":(\d+)\}')  # a call's arguments; a summary quotes the last
DELTA = (
    'data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"reasoning_content":%s}}]}\n\n'
)
DELTA_CHARACTERS, BYTES_IN_A_TOKEN = 16, 4
SUMMARY_BYTES, CHAT_BYTES = (2000, 4000), (1000, 5000)


class RealWork(contextlib.ExitStack):
    """`window` is the model's, in tokens. `pause` is in seconds, halfway through the reasoning of each reply.
    While `admit` is set, a request gets a 429 unless `admit()` is true."""

    env = {"OPENAI_API_KEY": KEY}

    def __init__(self, seed=1, window=128_000, pause=0):
        super().__init__()
        self.corpus, self.window, self.pause = Corpus(seed), window, pause
        self.admit = None
        self.counts = Counter()
        self.prompt = []  # the messages of the latest request that was no summary's
        self._jobs, self._numbers = {}, itertools.count(1)

    def __enter__(self):
        self.server = self.enter_context(ModelServer())
        self.server.on(None, self._reply)
        self._tools_url = self.enter_context(tool_server(self._run_tool))
        return self

    def agents(self, names, **keys):
        """Each may hand work to the next. They need `models()` in their agentfile."""
        return {
            name: {
                "model": "real_work",
                "description": f"The {name}",
                "instruction": f"You are {name}.",
                "toolsets": [{"type": "mcp", "remote": {"url": self._tools_url}}],
                "permissions": {"allow": ["update_*"]},
                "limits": {"max_iterations": 100_000},
                **({"collaborators": [below]} if below else {}),
                **keys,
            }
            for name, below in itertools.zip_longest(names, names[1:])
        }

    def models(self, url=None):
        address = {"base_url": url or f"{self.server.url}/v1", "token_key": "OPENAI_API_KEY"}
        return {
            "real_work": {"provider": "openai", "model": "work", "context_window": self.window, **address}
        }

    def up(self, swarm, names, **keys):
        swarm.env.update(self.env)
        swarm.up(self.agents(names, **keys), models=self.models())
        swarm.http.timeout = 900

    def job(self, turns, via=()):
        job = Job(f"job{next(self._numbers)}", self.corpus, turns, via)
        self._jobs[job.name] = job
        return job

    def _run_tool(self, arguments):
        job, step = self._jobs[arguments["job"]], arguments["step"]
        job.called[step] += 1
        if job.called[step] > 1 and has_effect(tool_at(step)):
            job.faults.append(f"the side effect of step {step} was repeated")
        return job.steps[step].result.text

    def _reply(self, request):
        self.server.forget_requests()
        self.counts["requests"] += 1
        if self.admit and not self.admit():
            return error(429, "Rate limit reached for requests", code="rate_limit_exceeded")
        if len(request.data) > self.window * BYTES_IN_A_TOKEN * 1.25:  # JSON's escapes are no tokens
            return error(
                400, "This model's maximum context length is exceeded", code="context_length_exceeded"
            )
        self.counts["answers"] += 1
        if not request.tools:
            return self._stream(request, *self._summary(request.last_user))
        self.prompt = request.messages
        order = ORDER.match(request.last_user)
        if not order:
            return self._stream(request, say(self.corpus.take(*CHAT_BYTES).text))
        job, level = self._jobs[order[1]], int(order[2])
        if level == len(job.via):
            return self._stream(request, *self._turn(job, request))
        if request.turn:
            if job.answer.text not in request.results[0].text:
                job.faults.append(f"level {level} was told: {request.results[0].text[:300]}")
            return self._stream(request, say(job.answer.text))
        arguments = {"agent": job.via[level], "message": job.message_at(level + 1)}
        return self._stream(request, calls(self._call("transfer_to_agent", arguments)))

    def _call(self, name, arguments):
        return Call(name, arguments, f"call_{next(self._numbers)}")

    def _summary(self, conversation):
        self.counts["summaries"] += 1
        progress = ""
        if marks := list(PROGRESS.finditer(conversation)):
            self._jobs[marks[-1][1]].summaries += 1
            progress = f"The last call was {marks[-1][0]}.\n"
        return (say(progress + self.corpus.take(*SUMMARY_BYTES).text),)

    def _turn(self, job, request):
        step = self._steps_done(job, request.messages)
        job.asked[step] += 1
        if effects := [later for later in list(job.called) if later >= step and has_effect(tool_at(later))]:
            job.faults.append(f"step {step} was asked for after the side effect of step {effects[0]}")
        if step == len(job.steps):
            return (say(job.answer.text),)
        return calls(self._call(tool_at(step), {"job": job.name, "step": step})), job.steps[step].reasoning

    def _steps_done(self, job, messages):
        """Notes a fault unless the prompt has each step since the summary, in order and with its result."""
        summary = PROGRESS.search(messages[0].text)
        done = int(summary[2]) + 1 if summary and summary[1] == job.name else 0
        for message, following in itertools.pairwise(messages):
            if not message.calls or message.calls[0].arguments.get("job") != job.name:
                continue
            step, told = message.calls[0].arguments["step"], following.results[0].text
            if step != done:
                job.faults.append(f"the prompt has step {step} in place of step {done}")
            if "outcome is unknown" in told[:300] and has_effect(tool_at(step)):
                job.unknown.add(step)
            elif not is_whole_or_shortened(told, job.steps[step].result.text):
                job.faults.append(f"step {step} has the result {told[:300]!r}")
            done = step + 1
        return done

    def _stream(self, request, reply, reasoning=None):
        text = (reasoning or self.corpus.take(*REASONING_BYTES)).text
        starts = range(0, len(text), DELTA_CHARACTERS)
        deltas = [(DELTA % json.dumps(text[at : at + DELTA_CHARACTERS])).encode() for at in starts]
        made = len(text) + len(reply.text)
        reply.usage = (len(request.data) // BYTES_IN_A_TOKEN, made // BYTES_IN_A_TOKEN)
        opening, *rest = (piece for piece in chat.stream(request, reply) if isinstance(piece, bytes))
        half = len(deltas) // 2
        return raw(b"".join([opening, *deltas[:half]]), self.pause, b"".join([*deltas[half:], *rest]))


def is_whole_or_shortened(told, result):
    if told == result:
        return True
    start, *end = re.split(r"\n\[\d+ bytes are left out here.*\]\n", told)
    return bool(end) and result.startswith(start) and result.endswith(end[-1])
