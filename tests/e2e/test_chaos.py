from tests.chaos import chaos


def test_random_kills(any_swarm, model):
    rounds = 24 if any_swarm.runtime == "process" else 4
    assert chaos(any_swarm, model, rounds, seed=7)["runs"] == 5 * rounds
