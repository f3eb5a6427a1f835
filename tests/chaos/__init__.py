"""Kills a random agent of a three-level tree at a random moment, round after round, and checks each run."""

import os
import random
import signal
import threading
import time
from collections import Counter

from tests.chaos.client import persist, pids_when_healthy, see_through
from tests.chaos.journals import check_journals
from tests.support.events import events_of, flatten, texts
from tests.support.model_server import call, calls, say
from tests.support.swarm import agent
from tests.support.teams import shell_agent

AGENTS = {
    "lead": agent("lead", collaborators=["mid", "scribe"]),
    "mid": agent("mid", collaborators=["scribe", "guarded"]),
    "scribe": shell_agent("scribe"),
    "guarded": shell_agent("guarded", asks=True),
}
RUNS = [
    "",
    "/mid",
    "/mid/scribe",
    "/mid/guarded",
    "/scribe",
]  # each run's message is the round, then its path


def script(model):
    def answer(request):
        return say("Done ", "with ", request.last_user, delay=0.004)

    def delegate(names):
        def reply(request):
            transfers = [{"agent": name, "message": f"{request.last_user}/{name}"} for name in names]
            return (
                answer(request)
                if request.turn
                else calls(call("transfer_to_agents_parallel", transfers=transfers))
            )

        return reply

    def append(request):
        command = f"echo {request.last_user} >> effects; sleep 0.01"
        return answer(request) if request.turn else calls(call("shell", cmd=command))

    for name, keys in AGENTS.items():
        model.on(name, delegate(keys["collaborators"]) if "collaborators" in keys else append)


def check(swarm, model, name, run, counts):
    assert (run["status"], run["result"]) == ("completed", f"Done with {name}"), run
    expected = sorted(name + path for path in RUNS)
    tree = flatten(persist(lambda: swarm.http.get(f"/traces/{run['trace_id']}")).json())
    assert sorted((node["message"], node["status"]) for node in tree) == [(m, "completed") for m in expected]
    said = sorted(text for _, text in texts(list(events_of(swarm, run["trace_id"]))))
    assert said == [f"Done with {message}" for message in expected]

    pages = [persist(lambda a=a: swarm.http.get(f"/agents/{a}/runs?limit=6")).json()["runs"] for a in AGENTS]
    assert (
        sorted(r["message"] for page in pages for r in page if r["root_trace_id"] == run["trace_id"])
        == expected
    )

    effects = Counter((swarm.dir / "effects").read_text().split())
    requests = [r for a in AGENTS for r in model.requests(a)[-40:] if r.last_user in expected]
    for message in (m for m in expected if m.endswith(("scribe", "guarded"))):
        told = [r for r in requests if r.last_user == message][-1].results[0].text
        unknown = "outcome is unknown" in told
        assert effects[message] in ((0, 1) if unknown else (1,)), (message, told)
        counts.update({"side effects": effects[message], "side effects reported as unknown": unknown})
    assert not model.rejected
    counts.update(
        {"runs": len(tree), "model requests": len(requests), "of them sent again": len(requests) - 10}
    )


def chaos(swarm, model, rounds, seed):
    """Returns the counts; a broken promise fails an assertion."""
    chance, counts, dead = random.Random(seed), Counter(), None
    script(model)
    swarm.up(AGENTS)
    (swarm.dir / "effects").write_text("")
    started = time.monotonic()
    see_through(swarm, "calm")
    calm_seconds = time.monotonic() - started

    for number in range(rounds):
        if number and number % 8 == 0:
            swarm.ctl("restart")  # or the delay between restarts, which doubles, would take most of the time
        name = f"round{number}"
        dead = pids_when_healthy(swarm, dead)[chance.choice(list(AGENTS))]
        killer = threading.Timer(chance.uniform(0, calm_seconds), os.kill, [dead, signal.SIGKILL])
        killer.start()
        run = see_through(swarm, name)
        counts.update({"rounds": 1, "kills while the run was going": killer.finished.is_set()})
        killer.join()
        pids_when_healthy(swarm, dead)
        check(swarm, model, name, run, counts)
    counts["records checked"] = check_journals(swarm)["records"]
    return counts
