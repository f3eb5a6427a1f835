import pytest

from tests.release.build import build
from tests.release.team import Versioned, obey


@pytest.fixture(scope="session", autouse=True)
def release_is_built():
    build()


@pytest.fixture
def old(request, tmp_path, model):
    """A swarm of the release's. Its parameter, if it has one, is the runtime."""
    model.on(None, obey)
    swarm = Versioned(tmp_path, getattr(request, "param", "process"), model)
    yield swarm
    swarm.close()
