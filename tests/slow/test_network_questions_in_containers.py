"""The tests of refusals and questions, in the docker runtime."""

import pytest

from tests.e2e.test_network_questions import *  # noqa: F403


@pytest.fixture(scope="module")
def runtime():
    return "docker"
