"""Long, real work that the release began, with compactions and three levels of agents."""

import threading

from tests.release.comparing import assert_none, differences
from tests.release.team import Versioned
from tests.support.real_work import RealWork
from tests.support.swarm import wait_for

LEVELS = ["lead", "mid", "worker"]


def test_it_reads_the_same_and_goes_on_after_an_upgrade(tmp_path):
    is_upgraded = threading.Event()
    with RealWork(window=40_000) as work:
        swarm = Versioned(tmp_path, "process", work.server)
        try:
            work.up(swarm, LEVELS)
            done = swarm.invoke(work.job(12, via=LEVELS[1:]).message)["trace_id"]

            def look():
                events = [{**event, "_id": None} for event in swarm.events(done)]
                return events, swarm.get(f"/traces/{done}", whole=True)

            before, job = list(look()), work.job(30, via=LEVELS[1:])
            work.admit = lambda: len(job.called) < 20 or is_upgraded.wait(100)
            unfinished = swarm.invoke(job.message, detach=True)["trace_id"]
            wait_for(lambda: len(job.called) == 20, 60)
            assert job.summaries
            swarm.upgrade().up(None, "--trust")
            is_upgraded.set()
            job.check(swarm.wait(unfinished))
            assert_none(differences(before, list(look())))
        finally:
            is_upgraded.set()
            swarm.close()
