"""What a person waits for: a token's way up a tree, and whole commands."""

import contextlib
import statistics
import time

from tests.bench import Figure
from tests.bench.rig import mock_model
from tests.support.model_server import Gate, ModelServer, say
from tests.support.swarm import RELEASE_BIN, Swarm, agent, model_env
from tests.support.teams import transfer

TOKENS, COMMANDS = 300, 30


def token_delay_ms(swarm, model, speaker):
    """From the model's sending a token to the listener's having it. Each token waits for the one before."""
    gates, delays, sent = [Gate() for _ in range(TOKENS)], [], None
    model.script("lead", [transfer("mid"), say("done")])
    model.script(speaker, [say("first ", *(part for gate in gates for part in (gate, "word ")))])
    for event in swarm.stream():
        if event["type"] == "TEXT_MESSAGE_CONTENT" and event["agent"] == speaker:
            if sent:
                delays.append((time.perf_counter() - sent) * 1000)
            if gates:
                time.sleep(0.002)
                sent = time.perf_counter()
                gates.pop(0).open()
    assert len(delays) == TOKENS
    return statistics.median(delays)


def tokens(scratch):
    with (
        ModelServer() as model,
        contextlib.closing(Swarm(scratch, env=model_env(model), bin_dir=RELEASE_BIN)) as swarm,
    ):
        model.script("mid", [transfer("leaf"), say("done")])
        swarm.up(
            {
                "lead": agent("lead", collaborators=["mid"]),
                "mid": agent("mid", collaborators=["leaf"]),
                "leaf": agent("leaf"),
            }
        )
        added = token_delay_ms(swarm, model, "leaf") - token_delay_ms(swarm, model, "lead")
    return Figure("a token's added delay through two handoffs, median", added, "ms", at_most=1)


def command_ms(swarm, *words):
    def once():
        began = time.perf_counter()
        swarm.ctl(*words)
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(COMMANDS))


def measure(scratch):
    yield tokens(scratch / "tokens")
    with mock_model() as model, contextlib.closing(Swarm(scratch / "commands", "docker", model)) as swarm:
        swarm.up({"lead": agent("lead", collaborators=["a", "b"]), "a": agent("a"), "b": agent("b")})
        for words in (["status"], ["invoke", "ping"], ["validate"]):
            what = f"`{words[0]}` as a whole command, three containers, the engine's time included"
            yield Figure(what, command_ms(swarm, *words), "ms", at_most=30)
