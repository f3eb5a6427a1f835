"""The daemon's CPU for a model's turn, as the reply and the history grow."""

import json
import subprocess
from contextlib import closing

from tests.bench import Figure
from tests.bench.rig import PROGRAMS, cpu_ms, mock_model
from tests.support.swarm import RELEASE_BIN, Swarm, agent

TOKENS, TURNS = 300_000, 200
PARAGRAPH = 'She said: "a thread is a list of messages, and it only grows".\n' * 16


def cpu_us(swarm, times, work):
    pids = [swarm.pid("root")]
    before = cpu_ms(pids)
    for _ in range(times):
        work()
    return (cpu_ms(pids) - before) * 1000 / times


def streaming_us(swarm, count):
    def work():
        body, accept = {"message": f"tokens {count}"}, {"Accept": "text/event-stream"}
        events = swarm.http.post("/invoke", json=body, headers=accept).text
        assert '"RUN_FINISHED"' in events and events.count("word ") >= count

    return cpu_us(swarm, TOKENS // max(count, 100), work)


def on_long_history(swarm, scratch):
    messages, text = [], b""
    while len(text) < 1_000_000:
        answer = swarm.invoke(PARAGRAPH, thread_id="long")["result"]
        messages += [{"role": "user", "content": PARAGRAPH}, {"role": "assistant", "content": answer}]
        text = json.dumps(messages).encode()
    (scratch / "history.json").write_bytes(text)

    def work():
        assert swarm.invoke("hi", thread_id="long")["result"] == "echo hi."

    ours = cpu_us(swarm, TURNS, work)
    once = float(subprocess.check_output([PROGRAMS / "serialise", scratch / "history.json"]))
    return Figure(
        "CPU for a turn on a 1 MB history", ours, "µs", once, "serialising it with jansson", at_most=2
    )


def measure(scratch):
    with mock_model() as env, closing(Swarm(scratch, "process", env, RELEASE_BIN)) as swarm:
        swarm.up({"root": agent("root", context_window=10_000_000)})
        overhead = streaming_us(swarm, 1)
        short, long = ((streaming_us(swarm, count) - overhead) / (count - 1) for count in (100, 100_000))
        yield Figure(
            "CPU for each of 100,000 streamed tokens", long, "µs", short, "for each of 100", at_most=1.5
        )
        yield on_long_history(swarm, scratch)
