import pytest

from tests.chaos import chaos
from tests.chaos.long_work import long_chaos


def test_random_kills(any_swarm, model):
    rounds = 24 if any_swarm.runtime == "process" else 4
    assert chaos(any_swarm, model, rounds, seed=7)["runs"] == 5 * rounds


@pytest.mark.slow("docker")
def test_random_kills_during_real_work(any_swarm):
    jobs = 2 if any_swarm.runtime == "process" else 1
    counts = long_chaos(any_swarm, jobs, turns=20, seed=7)
    assert counts["kills while the job was going"] and counts["summaries"]
