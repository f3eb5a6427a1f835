"""Kills agents again and again during long jobs of real work, and while those are pruned."""

import os
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.client import persist, pids_when_healthy, see_through
from tests.chaos.journals import check_journals
from tests.support.events import events_of, flatten, texts
from tests.support.real_work import RealWork
from tests.support.swarm import wait_for

LEVELS = ["lead", "mid", "worker"]
VICTIMS = ["lead", "mid", "worker", "worker"]  # the worker has most to lose
WINDOW = 64_000  # so that about one model call in five is a summary
KILLS_IN_A_JOB, JOBS_BETWEEN_PRUNES = 5, 3


def kill_one(swarm, chance, is_time):
    dead = pids_when_healthy(swarm, None)[chance.choice(VICTIMS)]
    wait_for(is_time, 180, "the job to go on")
    time.sleep(chance.uniform(0, 0.02))
    os.kill(dead, signal.SIGKILL)
    return dead


def run_with_kills(swarm, job, chance, counts):
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(see_through, swarm, job.message, thread_id="one thread")
        for step in sorted(chance.choices(range(len(job.steps)), k=KILLS_IN_A_JOB)):
            dead = kill_one(swarm, chance, lambda step=step: job.asked[step] or outcome.done())
            counts.update({"kills": 1, "kills while the job was going": not outcome.done()})
            pids_when_healthy(swarm, dead)
        return outcome.result()


def check_events(job, events):
    """The top run's stream has each step once and whole, whatever was cut off and done again."""
    assert [text for _, text in texts(events)] == [job.answer.text] * len(LEVELS)
    own = [event for event in events if event["agent"] == "worker"]
    results = [event["content"] for event in own if event["type"] == "TOOL_CALL_RESULT"]
    thoughts = {}
    for event in own:
        if event["type"] == "REASONING_MESSAGE_CONTENT":
            thoughts[event["messageId"]] = thoughts.get(event["messageId"], "") + event["delta"]
        elif event["type"] == "CUSTOM" and event["name"] == "discard":
            thoughts.pop(event["value"]["messageId"], None)
    steps = zip(job.steps, results, list(thoughts.values())[:-1], strict=True)  # the last led to the answer
    for number, (step, result, thought) in enumerate(steps):
        assert thought == step.reasoning.text, (number, thought[:300])
        assert result == step.result.text or number in job.unknown, (number, result[:300])


def check(swarm, job, run):
    job.check(run)
    tree = flatten(persist(lambda: swarm.http.get(f"/traces/{run['trace_id']}")).json())
    assert [(node["agent"], node["status"]) for node in tree] == [(name, "completed") for name in LEVELS]
    check_events(job, list(events_of(swarm, run["trace_id"])))


def check_thread(work, jobs):
    """The lead's latest prompt is the whole thread."""
    asked = [message.text for message in work.prompt if message.role == "user"]
    assert asked == [job.message for job in jobs], asked


def prune_with_a_kill(swarm, chance):
    def prune():
        return swarm.http.post("/prune", json={"older_than_s": 0})

    with ThreadPoolExecutor(1) as pool:
        dead = pids_when_healthy(swarm, None)[chance.choice(VICTIMS)]
        outcome = pool.submit(persist, prune)
        time.sleep(chance.uniform(0, 0.1))
        os.kill(dead, signal.SIGKILL)
        outcome.result().raise_for_status()
    pids_when_healthy(swarm, dead)
    assert persist(lambda: swarm.http.get("/runs", params={"all": "true"})).json()["runs"] == []
    assert not (left := check_journals(swarm)), f"the prune left {left}"


def long_chaos(swarm, jobs, turns, seed):
    """Returns the counts; a broken promise fails an assertion."""
    chance, counts, thread = random.Random(seed), Counter(), []
    with RealWork(seed, WINDOW, pause=0.002) as work:
        work.up(swarm, LEVELS)
        for number in range(1, jobs + 1):
            job = work.job(turns, LEVELS[1:])
            thread.append(job)
            check(swarm, job, run_with_kills(swarm, job, chance, counts))
            check_thread(work, thread)
            assert not work.server.rejected, work.server.rejected[0].fault
            counts.update(
                {
                    "jobs": 1,
                    "turns": turns,
                    "turns asked for again": job.asked.total() - turns - 1,
                    "blobs checked": check_journals(swarm)["blobs"],
                    "summaries": job.summaries,
                    "side effects reported as unknown": len(job.unknown),
                }
            )
            swarm.ctl("restart")  # which resets the delay between restarts
            if number % JOBS_BETWEEN_PRUNES == 0 or number == jobs:
                prune_with_a_kill(swarm, chance)
                thread.clear()
    return counts
