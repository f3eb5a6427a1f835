"""The run list, its search and the audit trail at 100,000 runs, and a tree of 1,000 runs."""

import time

from tests.bench import Figure
from tests.bench.rig import load, mock_model
from tests.support.events import flatten
from tests.support.swarm import RELEASE_BIN, Swarm, agent
from tests.support.users import add_user

RUNS, ROUNDS, GOAL_MS = 100_000, 5, 500
MESSAGE = "Compare the two suppliers' inspection reports for batch # and say which needs a second look."


def timed(what, who, path, is_right, **params):
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        response = who.http.get(path, params=params)
        times.append((time.perf_counter() - start) * 1000)
    assert is_right(response.json()), response.text[:500]
    return Figure(what, sorted(times)[ROUNDS // 2], "ms", at_most=GOAL_MS)


def measure_tree(swarm):
    def fan_out(name, count):
        return f"fanout {','.join([name] * count)}"

    top = swarm.invoke(f"{fan_out('mid', 31)} {fan_out('leaf', 32)} hello")["trace_id"]
    yield timed("a tree of 1,024 runs", swarm, f"/traces/{top}", lambda tree: len(flatten(tree)) == 1024)


def measure_lists(swarm):
    alice = add_user(swarm, "alice", "lead")
    oldest, made = alice.invoke("A needle, in Köln")["trace_id"], 0
    while made < RUNS:
        made += load(f"{swarm.url}/invoke", {"message": MESSAGE}, ["completed"], 64, 1, swarm.token)[
            "requests"
        ]

    def is_oldest(page):
        return [run["trace_id"] for run in page["runs"]] == [oldest]

    yield timed("the run list, of 100,000", swarm, "/runs", lambda page: len(page["runs"]) == 50, all="true")
    yield timed("a search through 100,000 runs", swarm, "/runs", is_oldest, all="true", q="KÖLN")
    yield timed("one user's run among 100,000", alice, "/runs", is_oldest, all="true")
    yield timed(
        "one user's audit trail among 100,000",
        swarm,
        "/audit",
        lambda page: len(page["entries"]) == 1,
        user="alice",
    )


def measure(scratch):
    with mock_model() as env:
        swarm = Swarm(scratch, "process", env, RELEASE_BIN)
        try:
            swarm.up(
                {
                    "lead": agent("lead", collaborators=["mid", "leaf"]),
                    "mid": agent("mid", collaborators=["leaf", "other"]),
                    "leaf": agent("leaf"),
                    "other": agent("other"),
                }
            )
            yield from measure_tree(swarm)
            yield from measure_lists(swarm)
        finally:
            swarm.close()
