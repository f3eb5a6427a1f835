"""A prune on a full volume. The engine must see this machine's mounts."""

from tests.e2e.test_prune_space import fill_the_disk_and_prune


def test_it_works_once_runs_have_filled_the_volume(make_swarm, model):
    fill_the_disk_and_prune(make_swarm("docker"), model)
