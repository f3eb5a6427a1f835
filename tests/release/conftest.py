import pytest

from tests.release.build import build


@pytest.fixture(scope="session", autouse=True)
def release_is_built():
    build()
