"""Makes the peers' Python environments ahead of the tests."""

from tests.support.peers import HERE, environment

for requirements in HERE.glob("*.txt"):
    environment(requirements.stem)
