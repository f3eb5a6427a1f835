"""What is kept on disk for each byte of work. The swarm is down when its files are counted."""

import re
import zlib
from pathlib import Path

from tests.bench import Figure
from tests.bench.long_work.trial import LEVELS, do, stored_bytes

QUESTION_BYTES = (200, 2400)


def stored_when_down(swarm):
    swarm.ctl("down")
    return stored_bytes(swarm)


def written_bytes(pids):
    texts = (Path(f"/proc/{pid}/io").read_text() for pid in pids)
    return sum(int(re.search(r"(?m)^write_bytes: (\d+)", text)[1]) for text in texts)


def tree(trial):
    with trial.swarm(LEVELS) as (swarm, work):
        empty = stored_when_down(swarm)
        work.up(swarm, LEVELS)
        job, pids = work.job(trial.sizes.usual_turns, LEVELS[1:]), [swarm.pid(name) for name in LEVELS]
        before = written_bytes(pids)
        do(swarm, job)
        written, stored = written_bytes(pids) - before, stored_when_down(swarm) - empty
    assert job.answer.lap == 0, "the text must be real, with no letters swapped"
    size, zipped = job.result_bytes, sum(len(zlib.compress(step.result.text.encode())) for step in job.steps)
    yield Figure("bytes stored for each byte of tool results, three levels", stored / size, "", at_most=0.6)
    yield Figure("bytes written for each", written / size, "")
    yield Figure("bytes that zlib needs for each, result by result", zipped / size, "")


def chat(trial):
    messages, exchanges = [], trial.sizes.exchanges
    with trial.swarm() as (swarm, work):
        empty = stored_when_down(swarm)
        work.up(swarm, ["worker"])
        for _ in range(exchanges):
            messages.append({"role": "user", "content": work.corpus.take(*QUESTION_BYTES).text})
            reply = swarm.http.post("/v1/chat/completions", json={"model": "worker", "messages": messages})
            assert reply.status_code == 200, reply.text
            assert [seen.text for seen in work.prompt][-2:] == [sent["content"] for sent in messages[-2:]]
            messages.append(
                {"role": "assistant", "content": reply.json()["choices"][0]["message"]["content"]}
            )
        stored = stored_when_down(swarm) - empty
    size = sum(len(message["content"].encode()) for message in messages)
    what = f"a chat of {exchanges} exchanges through `/v1`: stored, against its size"
    yield Figure(what, stored / 1e6, "MB", size / 1e6, at_most=2)
    yield Figure("summaries that the model was asked for in it", work.counts["summaries"], "")
